// Package driver is the part of NVIDIA's driver API that Octane uses, loaded at run time without cgo.
package driver

// Pointer is an address in device memory.
type Pointer uint64

// Stream is a queue of work. Zero is the default stream.
type Stream uintptr

// Event is a point in a stream's work.
type Event uintptr

// Module is a loaded image.
type Module uintptr

// Function is a kernel in a Module.
type Function uintptr

// Graph is captured work, ready to be launched.
type Graph uintptr

// Properties describes a GPU.
type Properties struct {
	Name            string
	Capability      int // major*10 + minor: 90 for Hopper
	DriverVersion   int // major*1000 + minor*10
	Multiprocessors int
	SharedPerBlock  int // the most dynamic shared memory that a block can be given
	SharedPerSM     int
	L2Bytes         int
	MemoryBytes     int
	ClockHz         int // the highest
	Bandwidth       int // of the memory, in bytes a second
}

// Launch is one launch of a kernel over a one-dimensional grid.
type Launch struct {
	Function     Function
	Grid, Block  int
	SharedBytes  int
	Programmatic bool     // the kernel may start early, and orders itself with griddepcontrol
	Params       [][]byte // each parameter's bytes
}

// TensorMap is the encoded form of a TensorMapSpec, which a kernel takes by value.
type TensorMap [128]byte

// TensorMapSpec describes a tensor to the bulk copy engine. Dimensions are innermost first.
// Elements outside the tensor read as zero.
type TensorMapSpec struct {
	Base        Pointer
	ElementSize int   // 1, 2 or 4 bytes
	Dims        []int // in elements
	Strides     []int // in bytes, of every dimension but the first
	Steps       []int // how far the traversal advances along each dimension; nil means ones
	Swizzle     int   // 0, 32, 64 or 128 bytes

	// Box is the tile that a tiled copy moves. It is nil in an im2col map.
	Box []int

	// An im2col copy moves Channels elements of each of Pixels pixels. Lower and
	// Upper are the corners of the bounding box, for each spatial dimension.
	Channels, Pixels int
	Lower, Upper     []int
}

// Device is one GPU. Its methods are safe from any goroutine. The tests' simulator implements it too.
type Device interface {
	Properties() Properties

	Alloc(bytes int) (Pointer, error)
	Free(Pointer) error
	// Allocation returns the allocation that holds p, which may be another library's.
	Allocation(p Pointer) (base Pointer, bytes int, err error)
	MemoryFree() (int, error)
	// AllocPinned returns page-locked host memory, which kernels can also address at the given pointer.
	AllocPinned(bytes int) ([]byte, Pointer, error)
	FreePinned([]byte) error
	// Pin page-locks the caller's memory, which must stay where it is until Unpin.
	Pin([]byte) error
	Unpin([]byte) error

	// Upload and Download are ordered on the stream. With pinned memory they return at
	// once; with any other they return when the host memory is no longer needed.
	Upload(to Pointer, from []byte, s Stream) error
	Download(to []byte, from Pointer, s Stream) error
	Copy(to, from Pointer, bytes int, s Stream) error
	Fill(to Pointer, value byte, bytes int, s Stream) error

	NewStream() (Stream, error)
	Synchronize(Stream) error
	DestroyStream(Stream) error

	NewEvent() (Event, error)
	// NewMarker returns an event that Elapsed does not take, and which is cheaper to record.
	NewMarker() (Event, error)
	Record(Event, Stream) error
	// Wait makes later work on the stream wait for the event.
	Wait(Stream, Event) error
	// WaitEvent blocks the caller until the event has happened.
	WaitEvent(Event) error
	Done(Event) (bool, error)
	// Elapsed waits for the end event and returns the milliseconds since the start event.
	Elapsed(start, end Event) (float64, error)
	DestroyEvent(Event) error

	// Assemble turns PTX into an image for Load. Calls run in parallel.
	Assemble(ptx string) ([]byte, error)
	// Load loads an image and returns the named kernel, set up to take sharedBytes of dynamic shared memory.
	Load(image []byte, kernel string, sharedBytes int) (Module, Function, error)
	Unload(Module) error
	EncodeTensorMap(TensorMapSpec) (TensorMap, error)
	Launch(Launch, Stream) error

	// Capture records as a graph the work that enqueue puts on the stream.
	Capture(s Stream, enqueue func() error) (Graph, error)
	// Replay launches a graph. It allocates nothing.
	Replay(Graph, Stream) error
	DestroyGraph(Graph) error
}
