package signer

import "fmt"

// fieldError reads "field: cause". A program finds its parts with [errors.As] and an interface
// of these methods.
type fieldError struct {
	field string
	cause error
}

func badField(field, format string, args ...any) error {
	return fieldError{field, fmt.Errorf(format, args...)}
}

func (e fieldError) Error() string { return e.field + ": " + e.cause.Error() }
func (e fieldError) Field() string { return e.field }
func (e fieldError) Unwrap() error { return e.cause }
