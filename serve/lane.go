package serve

import (
	"context"
	"errors"
	"slices"

	"github.com/octane/octane"
)

// runFunc computes the outputs for the rows of all parts, one part after another.
type runFunc func(ctx context.Context, parts ...part) (octane.Tensors, error)

// plainRun suits any model and any shapes.
func plainRun(engine *octane.Engine) runFunc {
	return func(ctx context.Context, parts ...part) (_ octane.Tensors, err error) {
		inputs := octane.Tensors{}
		for name, first := range parts[0].Tensors {
			var rest []*octane.Tensor
			for _, p := range parts[1:] {
				rest = append(rest, p.Tensors[name])
			}
			if inputs[name], err = first.Append(rest...); err != nil {
				return nil, err
			}
		}
		return engine.Run(ctx, inputs)
	}
}

// lane keeps a GPU busy with a model whose rows are independent and of a fixed size. It rounds each batch up to one
// of a few sizes, which are all tuned before the first request.
type lane struct {
	engine          *octane.Engine
	sizes           []int
	context         *octane.Context
	stream          *octane.Stream
	inputs, outputs []lanePort
	owned           []*octane.Buffer
}

// lanePort has the shape of the largest batch.
type lanePort struct {
	octane.Port
	host, device *octane.Buffer // an input's host buffer is the staging's
}

func (p lanePort) rows(b *octane.Buffer, first, count int) (*octane.Buffer, error) {
	return b.View(first*p.Shape[1:].Size()*p.DType.Size(), p.DType, p.Shape.With(0, count))
}

// fitsLane reports whether only the inputs' first dimension is open.
func fitsLane(inputs []octane.Port) bool {
	return !slices.ContainsFunc(inputs, func(p octane.Port) bool { return !p.Shape[1:].Static() })
}

// batchSizes doubles up to 16, and then grows by a half and by a third in turn.
func batchSizes(least, most int) (sizes []int) {
	for size := 1; size < most; size *= 2 {
		if sizes = append(sizes, size); size >= 16 && size*3/2 < most {
			sizes = append(sizes, size*3/2)
		}
	}
	return append(slices.DeleteFunc(sizes, func(size int) bool { return size < least }), most)
}

func newLane(ctx context.Context, engine *octane.Engine, staging *staging, most int) (*lane, error) {
	least := 1
	for _, in := range engine.Inputs() {
		if in.Profile != nil {
			least = max(least, in.Profile.Min[0])
		}
	}
	l := &lane{engine: engine, sizes: batchSizes(least, max(least, most))}
	if err := l.open(ctx, staging); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *lane) open(ctx context.Context, staging *staging) (err error) {
	if l.context, err = l.engine.NewContext(); err != nil {
		return err
	}
	if l.stream, err = l.engine.Device().NewStream(); err != nil {
		return err
	}
	if err := l.resize(slices.Max(l.sizes)); err != nil {
		return err
	}
	outputs, err := l.context.Outputs(ctx)
	if err != nil {
		return err
	}
	if l.inputs, err = l.bind(l.context.Inputs(), staging.buffers); err != nil {
		return err
	}
	if l.outputs, err = l.bind(outputs, nil); err != nil {
		return err
	}
	err = l.blank()
	for _, size := range slices.Backward(l.sizes) {
		if err == nil {
			err = l.enqueue(ctx, size)
		}
	}
	_ = l.stream.Synchronize() // a model may refuse rows of zeros; its batches then fall back on single runs
	return err
}

func (l *lane) bind(ports []octane.Port, hosts octane.Buffers) (bound []lanePort, err error) {
	device := l.engine.Device()
	for _, port := range ports {
		p := lanePort{Port: port, host: hosts[port.Name]}
		if p.host == nil {
			if p.host, err = device.AllocPinned(port.DType, port.Shape); err != nil {
				return nil, err
			}
			l.owned = append(l.owned, p.host)
		}
		if p.device, err = device.Alloc(port.DType, port.Shape); err != nil {
			return nil, err
		}
		l.owned, bound = append(l.owned, p.device), append(bound, p)
		if slices.ContainsFunc(l.inputs, func(in lanePort) bool { return in.Name == port.Name }) {
			port.Name += ":output"
		}
		if err := l.context.Bind(port.Name, p.device); err != nil {
			return nil, err
		}
	}
	return bound, nil
}

// blank zeroes the inputs. A batch is filled up with whatever rows are there, which must not hold a bad index.
func (l *lane) blank() error {
	for _, p := range l.inputs {
		zeros, err := octane.Zeros(p.DType, p.Shape)
		if err != nil {
			return err
		}
		if err := l.stream.Upload(p.device, zeros); err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) resize(rows int) (err error) {
	for _, in := range l.engine.Inputs() {
		err = errors.Join(err, l.context.SetShape(in.Name, in.Shape.With(0, rows)))
	}
	return err
}

func (l *lane) enqueue(ctx context.Context, rows int) error {
	if err := l.resize(rows); err != nil {
		return err
	}
	return l.context.Enqueue(ctx, l.stream)
}

// run is a runFunc.
func (l *lane) run(ctx context.Context, parts ...part) (octane.Tensors, error) {
	rows := 0
	for _, p := range parts {
		rows += p.rows
	}
	if at, _ := slices.BinarySearch(l.sizes, rows); rows > 0 && at < len(l.sizes) {
		outputs, err := l.compute(ctx, parts, rows, l.sizes[at])
		if err == nil {
			return outputs, nil
		}
		if err = errors.Join(err, l.stream.Synchronize(), l.blank()); len(parts) > 1 {
			return nil, err
		}
	}
	return plainRun(l.engine)(ctx, parts...)
}

func (l *lane) compute(ctx context.Context, parts []part, rows, size int) (octane.Tensors, error) {
	if err := l.upload(parts); err != nil {
		return nil, err
	}
	err := l.enqueue(ctx, size)
	for _, p := range l.outputs {
		if err == nil {
			err = l.copyRows(p, p.host, p.device, 0, rows)
		}
	}
	if err := errors.Join(err, l.stream.Synchronize()); err != nil {
		return nil, err
	}
	outputs := octane.Tensors{}
	for _, p := range l.outputs {
		result, err := p.host.Tensor(p.Shape.With(0, rows))
		if err != nil {
			return nil, err
		}
		outputs[p.Name] = result.Clone()
	}
	return outputs, nil
}

func (l *lane) upload(parts []part) error {
	row := 0
	for _, part := range stretches(parts) {
		for _, p := range l.inputs {
			to, err := p.rows(p.device, row, part.rows)
			if err != nil {
				return err
			}
			if part.staged {
				err = l.copyRows(p, to, p.host, part.at, part.rows)
			} else {
				err = l.stream.Upload(to, part.Tensors[p.Name])
			}
			if err != nil {
				return err
			}
		}
		row += part.rows
	}
	return nil
}

func (l *lane) copyRows(p lanePort, to, from *octane.Buffer, first, count int) error {
	rows, err := p.rows(from, first, count)
	if err != nil {
		return err
	}
	return l.stream.Copy(to, rows)
}

func (l *lane) close() (err error) {
	if l.stream != nil {
		err = l.stream.Close()
	}
	if l.context != nil {
		err = errors.Join(err, l.context.Close())
	}
	for _, b := range l.owned {
		err = errors.Join(err, b.Close())
	}
	return err
}
