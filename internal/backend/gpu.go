package backend

import "github.com/octane/octane/internal/cuda/driver"

// GPU is a Device with memory and streams of its own. Its workers are Enqueuers.
// The runtime builds buffers, pools, streams and events on the driver.
type GPU interface {
	Device
	Driver() driver.Device
}

// Enqueuer is a Worker that can also run on the caller's memory and stream.
// The runtime orders all work of one worker, also across streams, and lets it
// finish before it calls any other method or closes a program that it uses.
type Enqueuer interface {
	Worker
	// Enqueue puts a run on the stream and does not wait for it. The stream may be another library's, or
	// the default one. The tensors are row-major, large enough, and aligned only to their elements.
	Enqueue(p Program, inputs, outputs []driver.Pointer, s driver.Stream) error
	// Fault returns, and forgets, the first bad index that finished runs have met. It is
	// called after each run of p, possibly while later ones are in flight, and does not wait.
	Fault(p Program) error
}
