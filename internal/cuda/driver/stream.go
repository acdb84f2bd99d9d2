package driver

import (
	"cmp"
	"errors"
	"unsafe"
)

var (
	cuStreamCreate       = declare("cuStreamCreate")
	cuStreamSynchronize  = declare("cuStreamSynchronize")
	cuStreamDestroy      = declare("cuStreamDestroy_v2")
	cuStreamWaitEvent    = declare("cuStreamWaitEvent")
	cuEventCreate        = declare("cuEventCreate")
	cuEventRecord        = declare("cuEventRecord")
	cuEventQuery         = declare("cuEventQuery")
	cuEventSynchronize   = declare("cuEventSynchronize")
	cuEventElapsedTime   = declare("cuEventElapsedTime")
	cuEventDestroy       = declare("cuEventDestroy_v2")
	cuStreamBeginCapture = declare("cuStreamBeginCapture_v2")
	cuStreamEndCapture   = declare("cuStreamEndCapture")
	cuGraphInstantiate   = declare("cuGraphInstantiateWithFlags")
	cuGraphDestroy       = declare("cuGraphDestroy")
	cuGraphLaunch        = declare("cuGraphLaunch")
	cuGraphExecDestroy   = declare("cuGraphExecDestroy")
)

const (
	streamNonBlocking = 1 // not ordered with the default stream
	// A relaxed capture is tied to no thread, and forbids no thread to allocate or wait meanwhile.
	captureRelaxed = 2
	eventUntimed   = 2 // CU_EVENT_DISABLE_TIMING
)

func (d *gpu) NewStream() (Stream, error) {
	var s Stream
	err := d.call(cuStreamCreate, uintptr(unsafe.Pointer(&s)), streamNonBlocking)
	return s, err
}

func (d *gpu) Synchronize(s Stream) error { return d.quick(cuStreamSynchronize, uintptr(s), 0, 0, 0) }

func (d *gpu) DestroyStream(s Stream) error { return d.call(cuStreamDestroy, uintptr(s)) }

func (d *gpu) NewEvent() (Event, error) { return d.newEvent(0) }

func (d *gpu) NewMarker() (Event, error) { return d.newEvent(eventUntimed) }

func (d *gpu) newEvent(flags uintptr) (Event, error) {
	var e Event
	err := d.call(cuEventCreate, uintptr(unsafe.Pointer(&e)), flags)
	return e, err
}

func (d *gpu) Record(e Event, s Stream) error {
	return d.quick(cuEventRecord, uintptr(e), uintptr(s), 0, 0)
}

func (d *gpu) Wait(s Stream, e Event) error {
	return d.quick(cuStreamWaitEvent, uintptr(s), uintptr(e), 0, 0)
}

func (d *gpu) WaitEvent(e Event) error { return d.quick(cuEventSynchronize, uintptr(e), 0, 0, 0) }

func (d *gpu) Done(e Event) (bool, error) {
	err := d.quick(cuEventQuery, uintptr(e), 0, 0, 0)
	if failure, ok := errors.AsType[*Error](err); ok && failure.Code == codeNotReady {
		return false, nil
	}
	return err == nil, err
}

func (d *gpu) Elapsed(start, end Event) (float64, error) {
	if err := d.WaitEvent(end); err != nil {
		return 0, err
	}
	var milliseconds float32
	err := d.call(cuEventElapsedTime, uintptr(unsafe.Pointer(&milliseconds)), uintptr(start), uintptr(end))
	return float64(milliseconds), err
}

func (d *gpu) DestroyEvent(e Event) error { return d.call(cuEventDestroy, uintptr(e)) }

func (d *gpu) Capture(s Stream, enqueue func() error) (Graph, error) {
	if err := d.call(cuStreamBeginCapture, uintptr(s), captureRelaxed); err != nil {
		return 0, err
	}
	var recorded uintptr
	enqueued := enqueue()
	ended := d.call(cuStreamEndCapture, uintptr(s), uintptr(unsafe.Pointer(&recorded)))
	if recorded != 0 {
		defer func() { _ = d.call(cuGraphDestroy, recorded) }()
	}
	if err := cmp.Or(enqueued, ended); err != nil {
		return 0, err
	}
	var g Graph
	err := d.call(cuGraphInstantiate, uintptr(unsafe.Pointer(&g)), recorded, 0)
	return g, err
}

func (d *gpu) Replay(g Graph, s Stream) error {
	return d.quick(cuGraphLaunch, uintptr(g), uintptr(s), 0, 0)
}

func (d *gpu) DestroyGraph(g Graph) error { return d.call(cuGraphExecDestroy, uintptr(g)) }
