// Command capi is Octane's C library, which octane.h documents. Build it with -buildmode=c-shared.
package main

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"io/fs"
	"unsafe"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/panics"
)

func main() {}

// refusal carries an error from deep in a call to guard.
type refusal struct{ error }

// check ends the call if there is an error.
func check(err error) {
	if err != nil {
		panic(refusal{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// guard runs the body of an exported function, which no panic may leave.
func guard(body func()) C.octane_status {
	err := attempt(body)
	if err == nil {
		return C.OCTANE_OK
	}
	text := err.Error()
	C.bridge_set_error((*C.char)(unsafe.Pointer(unsafe.StringData(text))), C.size_t(len(text)))
	return statusOf(err)
}

func attempt(body func()) (err error) {
	defer func() {
		if caught, ok := errors.AsType[*panics.Error](err); ok {
			if r, ok := caught.Value.(refusal); ok {
				err = r.error
			}
		}
	}()
	defer panics.Catch(&err)
	body()
	return nil
}

func statusOf(err error) C.octane_status {
	switch {
	case errors.Is(err, errBadHandle), errors.Is(err, octane.ErrClosed):
		return C.OCTANE_BAD_HANDLE
	case errors.Is(err, fs.ErrNotExist):
		return C.OCTANE_NO_FILE
	case errors.Is(err, context.Canceled):
		return C.OCTANE_CANCELLED
	case errors.As(err, new(*octane.OutOfMemoryError)):
		return C.OCTANE_OUT_OF_MEMORY
	case errors.As(err, new(*panics.Error)):
		return C.OCTANE_INTERNAL
	}
	return C.OCTANE_FAILED
}
