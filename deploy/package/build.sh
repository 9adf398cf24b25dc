#!/bin/sh
# Builds the binary that is released, in the archives, the packages and the image: build.sh VERSION OUTPUT
set -eu
# The tag and the closer packing of functions only make the binary smaller.
CGO_ENABLED=0 go build -trimpath -tags grpcnotrace -ldflags "-s -w -funcalign=16 -X main.release=$1" -o "$2" ./cmd/postern
