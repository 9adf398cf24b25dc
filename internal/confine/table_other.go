//go:build !linux

package confine

import "errors"

var errNotLinux = errors.New("confinement needs nftables, which only Linux has")

// Install fails on this system.
func Install(Plan) error { return errNotLinux }

// Remove fails on this system.
func Remove() error { return errNotLinux }
