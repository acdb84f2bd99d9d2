package cuda

import (
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	// Tensors travel through pinned memory in pieces, so that the host fills one while the bus carries another.
	pieceBytes = 256 << 10
	// maxStagingBytes limits a worker's pinned memory. The driver stages what does not fit.
	maxStagingBytes = 256 << 20
)

func portBytes(ports []plan.View) (bytes int) {
	for _, port := range ports {
		bytes += port.Buffer.Bytes
	}
	return bytes
}

func (w *worker) upload(p *program, inputs []*tensor.Tensor) error {
	if err := w.staging.grow(w.gpu, min(max(portBytes(p.plan.Inputs), portBytes(p.plan.Outputs)), maxStagingBytes)); err != nil {
		return err
	}
	room := w.staging.host
	for i, t := range inputs {
		for data, to := t.Bytes(), w.frame.inputs[i]; len(data) > 0; {
			piece := data
			if len(room) > 0 {
				piece = room[:copy(room, data[:min(pieceBytes, len(data))])]
				room = room[len(piece):]
			}
			if err := w.gpu.Upload(to, piece, w.stream); err != nil {
				return err
			}
			data, to = data[len(piece):], to+driver.Pointer(len(piece))
		}
	}
	return nil
}

// download waits for the outputs. The stream is past the uploads by the time it reuses their staging memory.
func (w *worker) download(outputs []*tensor.Tensor) error {
	room := w.staging.host
	for i, t := range outputs {
		to := t.Bytes()
		if len(to) <= len(room) {
			to, room = room[:len(to)], room[len(to):]
		}
		if err := w.gpu.Download(to, w.frame.outputs[i], w.stream); err != nil {
			return err
		}
	}
	if err := w.gpu.Synchronize(w.stream); err != nil {
		return err
	}
	room = w.staging.host
	for _, t := range outputs {
		if len(t.Bytes()) <= len(room) {
			room = room[copy(t.Bytes(), room):]
		}
	}
	return nil
}
