package octane

import (
	"errors"
	"fmt"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/queue"
)

// Stream runs copies and inferences in order, while its caller goes on. Work on different streams
// overlaps, except where one writes a buffer that the other uses: that runs in the order in which
// it was enqueued. A stream is safe for concurrent use.
type Stream struct {
	device Device
	gpu    driver.Device // nil on the CPU
	queue  *queue.Queue
}

// NewStream returns a stream on the device.
func (d Device) NewStream() (*Stream, error) {
	gpu, err := d.gpu()
	if err != nil {
		return nil, err
	}
	q, err := queue.New(gpu)
	if err != nil {
		return nil, err
	}
	return &Stream{d, gpu, q}, nil
}

// WrapStream returns a stream for a CUstream or cudaStream_t that another library owns, and that Close leaves alone.
// Zero is the default stream. The driver has no way to check a handle: it must stay valid while work is put on it.
func (d Device) WrapStream(handle uintptr) (*Stream, error) {
	gpu, err := d.gpu()
	if gpu == nil {
		return nil, errors.Join(err, errors.New("only a GPU's streams can be wrapped; use NewStream"))
	}
	return &Stream{d, gpu, queue.Wrap(gpu, driver.Stream(handle))}, nil
}

// Handle is the CUstream, for another library's work. It is zero on the CPU.
func (s *Stream) Handle() uintptr { return uintptr(s.queue.Handle()) }

// Copy enqueues a copy of all of one buffer to the start of another, of the same type. Either may be pinned.
func (s *Stream) Copy(to, from *Buffer) error {
	if err := errors.Join(to.check(s.device, "the destination"), from.check(s.device, "the source")); err != nil {
		return err
	}
	switch {
	case to.dtype != from.dtype:
		return fmt.Errorf("the source holds %v, but the destination %v; convert the data to %[2]v", from.dtype, to.dtype)
	case to.bytes < from.bytes:
		return fmt.Errorf("the source has %d elements, but the destination has room for %d; allocate more, or copy a View", from.Len(), to.Len())
	case to.pinned == from.pinned && from.span().Overlaps(exec.Span{Address: to.Address(), Bytes: from.bytes}):
		return errors.New("the source and the destination overlap; copy by way of another buffer")
	case s.gpu != nil && to.pinned && from.pinned:
		return errors.New("both buffers are in host memory; copy between their tensors")
	}
	uses := [...]queue.Use{{Resource: to.jobs, Writes: true, Name: "the destination"}, {Resource: from.jobs, Name: "the source"}}
	return s.move(uses[:], to.place(), from.place(), from.bytes)
}

// Upload copies a tensor to the start of a buffer of its type, after the earlier work, and then does as Synchronize does.
func (s *Stream) Upload(to *Buffer, from *Tensor) error {
	if err := s.checkTransfer(to, from); err != nil {
		return err
	}
	uses := [...]queue.Use{{Resource: to.jobs, Writes: true, Name: "the buffer"}}
	return s.complete(to, s.move(uses[:], to.place(), place{host: from.Bytes()}, len(from.Bytes())))
}

// Download fills a tensor from the start of a buffer of its type, after the earlier work, and then does as Synchronize does.
func (s *Stream) Download(to *Tensor, from *Buffer) error {
	if err := s.checkTransfer(from, to); err != nil {
		return err
	}
	uses := [...]queue.Use{{Resource: from.jobs, Name: "the buffer"}}
	return s.complete(from, s.move(uses[:], place{host: to.Bytes()}, from.place(), len(to.Bytes())))
}

func (s *Stream) checkTransfer(b *Buffer, t *Tensor) error {
	switch err := b.check(s.device, "the buffer"); {
	case err != nil:
		return err
	case t == nil:
		return errors.New("the tensor is nil")
	case b.pinned:
		return errors.New("the buffer is in host memory; reach it through Buffer.Tensor")
	case t.DType() != b.dtype:
		return fmt.Errorf("the tensor is %v, but the buffer holds %v; convert the data, or use a tensor of %[2]v", t.DType(), b.dtype)
	case len(t.Bytes()) > b.bytes:
		return fmt.Errorf("the tensor, %v, has %d elements, but the buffer has room for %d; allocate it for the largest shape", t, t.Len(), b.Len())
	}
	return nil
}

// complete waits for a transfer, if it was submitted. Another goroutine may close the stream meanwhile.
func (s *Stream) complete(b *Buffer, submitted error) error {
	if submitted != nil {
		return submitted
	}
	b.jobs.Wait()
	return s.queue.Err()
}

// place is one end of a copy.
type place struct {
	host    []byte
	pointer driver.Pointer // zero in host memory
}

func (b *Buffer) place() place {
	if host := b.hostBytes(); host != nil {
		return place{host: host}
	}
	return place{pointer: b.pointer()}
}

func (s *Stream) move(uses []queue.Use, to, from place, bytes int) error {
	if s.gpu == nil {
		return s.queue.Go(uses, func() error {
			copy(to.host[:bytes], from.host)
			return nil
		})
	}
	return s.queue.Launch(uses, func(handle driver.Stream) error {
		switch {
		case bytes == 0:
			return nil
		case from.pointer == 0:
			return s.gpu.Upload(to.pointer, from.host[:bytes], handle)
		case to.pointer == 0:
			return s.gpu.Download(to.host[:bytes], from.pointer, handle)
		}
		return s.gpu.Copy(to.pointer, from.pointer, bytes, handle)
	}, nil)
}

// Synchronize waits for the stream's work. It returns the first failure, such as an
// index out of range, that has not been reported yet. The stream stays usable.
func (s *Stream) Synchronize() error { return s.queue.Synchronize() }

// Close waits for the work that Octane put on the stream, and reports a failure as Synchronize does. It may be called again.
func (s *Stream) Close() error { return s.queue.Close() }

func (s *Stream) check(device Device) error {
	switch {
	case s == nil || s.queue == nil:
		return errors.New("the stream is nil; make one with Device.NewStream")
	case s.device.Name != device.Name:
		return fmt.Errorf("the stream belongs to %s, but the work is for %s; make a stream there", s.device.Name, device.Name)
	}
	return nil
}
