package cuda

import (
	"errors"

	"github.com/octane/octane/internal/cpu/team"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/tensor"
)

const (
	// One core copies at a fifth of the bus's speed, so tensors pass through pinned memory in pieces, on several.
	copyThreads                     = 8
	leastPieceBytes, mostPieceBytes = 128 << 10, 1 << 20
	// maxStagingBytes limits a worker's pinned memory. Larger tensors go through it in turns.
	maxStagingBytes = 128 << 20
)

// piece is a part of a tensor, with its places in pinned memory and on the device.
type piece struct {
	host, staged []byte
	device       driver.Pointer
	err          error
}

// ferry moves tensors between the host's ordinary memory and the device.
type ferry struct {
	gpu                driver.Device
	stream             driver.Stream
	staging            pinned
	pieces             []piece
	senders, receivers *team.Team
}

func newFerry(gpu driver.Device, stream driver.Stream) *ferry {
	f := &ferry{gpu: gpu, stream: stream}
	f.senders = team.New(copyThreads, func(_, i int) {
		p := &f.pieces[i]
		copy(p.staged, p.host)
		p.err = f.gpu.Upload(p.device, p.staged, f.stream)
	})
	f.receivers = team.New(copyThreads, func(_, i int) { copy(f.pieces[i].host, f.pieces[i].staged) })
	return f
}

func totalBytes(tensors []*tensor.Tensor) (bytes int) {
	for _, t := range tensors {
		bytes += len(t.Bytes())
	}
	return bytes
}

// reserve makes room for a run's inputs, and then its outputs. No transfer may be under way.
func (f *ferry) reserve(inputs, outputs []*tensor.Tensor) error {
	return f.staging.grow(f.gpu, min(max(totalBytes(inputs), totalBytes(outputs)), maxStagingBytes))
}

// upload returns once the tensors may be changed. The last pieces are still on their way.
func (f *ferry) upload(to []driver.Pointer, tensors []*tensor.Tensor) error {
	return f.inTurns(tensors, to, (*ferry).send)
}

// download waits for the stream. That is past the uploads by the time it reuses their pinned memory.
func (f *ferry) download(tensors []*tensor.Tensor, from []driver.Pointer) error {
	return f.inTurns(tensors, from, (*ferry).receive)
}

// inTurns cuts tensors into pieces, and moves as many at once as the pinned memory holds.
func (f *ferry) inTurns(tensors []*tensor.Tensor, places []driver.Pointer, move func(*ferry) error) error {
	size, room := min(max(totalBytes(tensors)/copyThreads, leastPieceBytes), mostPieceBytes), f.staging.host
	defer f.forgetPieces()
	for i, t := range tensors {
		for data, place := t.Bytes(), places[i]; len(data) > 0; {
			if len(room) == 0 {
				if err := errors.Join(move(f), f.gpu.Synchronize(f.stream)); err != nil {
					return err
				}
				f.forgetPieces()
				room = f.staging.host
			}
			n := min(size, len(data), len(room))
			f.pieces = append(f.pieces, piece{host: data[:n], staged: room[:n], device: place})
			data, room, place = data[n:], room[n:], place+driver.Pointer(n)
		}
	}
	return move(f)
}

func (f *ferry) forgetPieces() {
	clear(f.pieces) // they would keep the caller's tensors alive
	f.pieces = f.pieces[:0]
}

func (f *ferry) share(members *team.Team) error {
	members.Begin()
	defer members.End()
	return members.Run(len(f.pieces))
}

func (f *ferry) send() error {
	err := f.share(f.senders)
	for _, p := range f.pieces {
		if p.err != nil {
			return p.err
		}
	}
	return err
}

func (f *ferry) receive() error {
	for _, p := range f.pieces {
		if err := f.gpu.Download(p.staged, p.device, f.stream); err != nil {
			return err
		}
	}
	if err := f.gpu.Synchronize(f.stream); err != nil {
		return err
	}
	return f.share(f.receivers)
}
