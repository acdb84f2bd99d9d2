package main

// #include "bridge.h"
import "C"

import (
	"io"
	"time"

	"github.com/octane/octane"
)

func findStream(handle C.octane_stream) *octane.Stream {
	return find[*octane.Stream](handle, "a stream")
}

func findEvent(handle C.octane_event) *octane.Event { return find[*octane.Event](handle, "an event") }

//export octane_stream_create
func octane_stream_create(device *C.const_char, to *C.octane_stream) C.octane_status {
	return create(to, func() io.Closer { return must(openDevice(device).NewStream()) })
}

//export octane_wrap_stream
func octane_wrap_stream(device *C.const_char, stream C.uint64_t, to *C.octane_stream) C.octane_status {
	return create(to, func() io.Closer { return must(openDevice(device).WrapStream(uintptr(stream))) })
}

//export octane_copy
func octane_copy(stream C.octane_stream, to, from C.octane_buffer) C.octane_status {
	return guard(func() { check(findStream(stream).Copy(findBuffer(to), findBuffer(from))) })
}

//export octane_upload
func octane_upload(stream C.octane_stream, to C.octane_buffer, from *C.const_tensor) C.octane_status {
	return guard(func() { check(findStream(stream).Upload(findBuffer(to), must(wrap(required(from, "the tensor"))))) })
}

//export octane_download
func octane_download(stream C.octane_stream, to *C.const_tensor, from C.octane_buffer) C.octane_status {
	return guard(func() { check(findStream(stream).Download(must(wrap(required(to, "the tensor"))), findBuffer(from))) })
}

//export octane_synchronize
func octane_synchronize(handle C.octane_handle) C.octane_status {
	return guard(func() { check(find[interface{ Synchronize() error }](handle, "a stream or an event").Synchronize()) })
}

//export octane_record
func octane_record(stream C.octane_stream, to *C.octane_event) C.octane_status {
	return create(to, func() io.Closer { return must(findStream(stream).Record()) })
}

//export octane_stream_wait
func octane_stream_wait(stream C.octane_stream, event C.octane_event) C.octane_status {
	return guard(func() { check(findStream(stream).Wait(findEvent(event))) })
}

//export octane_event_done
func octane_event_done(event C.octane_event, done *C.int32_t) C.octane_status {
	return guard(func() {
		happened := findEvent(event).Done()
		if *required(done, "done") = 0; happened {
			*done = 1
		}
	})
}

//export octane_elapsed
func octane_elapsed(start, end C.octane_event, milliseconds *C.double) C.octane_status {
	return guard(func() {
		*required(milliseconds, "milliseconds") = C.double(must(findEvent(end).Since(findEvent(start)))) / C.double(time.Millisecond)
	})
}
