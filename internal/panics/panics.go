// Package panics keeps a bug in Octane, or in a custom operator, from ending the caller's process.
package panics

import (
	"fmt"
	"runtime/debug"
)

// Error is a panic that was caught.
type Error struct {
	Value any
	Stack []byte
}

func (e *Error) Error() string { return fmt.Sprint("internal error: ", e.Value) }

// Catch turns a panic into *err. It must be deferred.
func Catch(err *error) {
	if value := recover(); value != nil {
		*err = &Error{value, debug.Stack()}
	}
}
