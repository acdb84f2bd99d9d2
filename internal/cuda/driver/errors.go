package driver

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
)

var (
	// ErrNoDriver matches the error of a machine without a usable driver or GPU.
	ErrNoDriver = errors.New("no NVIDIA driver")
	// ErrOutOfMemory matches the error of an allocation that the GPU has no room for.
	ErrOutOfMemory = errors.New("out of GPU memory")
)

const (
	codeOutOfMemory = 2
	codeNotReady    = 600
)

// Error is a failed call of the driver.
type Error struct {
	Call    string // such as cuMemAlloc_v2
	Code    int
	Name    string // such as CUDA_ERROR_OUT_OF_MEMORY
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s (%s)", e.Call, e.Message, e.Name) }

// Is lets errors.Is recognise ErrOutOfMemory.
func (e *Error) Is(target error) bool { return target == ErrOutOfMemory && e.Code == codeOutOfMemory }

func newError(call string, code int) *Error {
	describe := func(with *entry) string {
		var text *byte
		purego.SyscallN(with.address, uintptr(code), uintptr(unsafe.Pointer(&text)))
		if text == nil {
			return fmt.Sprint("error ", code)
		}
		return goString(text)
	}
	return &Error{call, code, describe(cuGetErrorName), describe(cuGetErrorString)}
}
