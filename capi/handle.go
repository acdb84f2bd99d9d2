package main

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
)

var errBadHandle = errors.New("bad handle")

var (
	objects    sync.Map // by handle
	lastHandle atomic.Uint64
)

// create stores the handle of what makeObject returns. It checks the place first, so that nothing leaks.
func create(to *C.octane_handle, makeObject func() io.Closer) C.octane_status {
	return guard(func() {
		place := required(to, "the place for the handle")
		object, handle := makeObject(), C.octane_handle(lastHandle.Add(1))
		objects.Store(handle, object)
		*place = handle
	})
}

// find returns the object of a handle, which messages call kind.
func find[T any](handle C.octane_handle, kind string) T {
	stored, open := objects.Load(handle)
	object, ok := stored.(T)
	switch {
	case !open && handle != 0 && uint64(handle) <= lastHandle.Load():
		check(fmt.Errorf("%w: %s, %d, was closed", errBadHandle, kind, handle))
	case !ok:
		check(fmt.Errorf("%w: %d is not that of %s", errBadHandle, handle, kind))
	}
	return object
}

//export octane_close
func octane_close(handle C.octane_handle) C.octane_status {
	return guard(func() {
		if object, open := objects.LoadAndDelete(handle); open {
			check(object.(io.Closer).Close())
		} else if handle != 0 {
			find[io.Closer](handle, "an object")
		}
	})
}
