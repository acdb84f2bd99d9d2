package octane

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/graph/graphtest"
	"github.com/octane/octane/internal/tensor"
)

func TestPipelineOnPinnedBuffersAndTwoStreams(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m := classifier()
		c, copies, runs := r.context(r.build(m, BuildOptions{Shapes: batches})), r.stream(), r.stream()
		buffers := keep(r, must(c.Alloc(nil)))
		start := keep(r, must(runs.Record()))
		var results []*Buffer
		// Nothing waits, and no event orders the streams: the buffers that they share do.
		for batch := 1; batch <= maxBatch; batch++ {
			x := images(batch)
			in, out := keep(r, must(r.AllocPinned(Float32, x.Shape()))), keep(r, must(r.AllocPinned(Float32, Shape{batch, 5})))
			copy(must(in.Tensor(x.Shape())).Bytes(), x.Bytes())
			r.ok(c.SetShape("image", x.Shape()), copies.Copy(buffers["image"], in), c.Enqueue(r.Context(), runs),
				copies.Copy(out, must(buffers["scores"].View(0, Float32, Shape{batch, 5}))))
			results = append(results, out)
		}
		copied := keep(r, must(copies.Record()))
		r.ok(runs.Wait(copied))
		end := keep(r, must(runs.Record()))
		if r.ok(end.Synchronize()); !copied.Done() || must(end.Since(start)) <= 0 {
			r.Errorf("the copies are not over, or no time has passed: %v", must(end.Since(start)))
		}
		for i, out := range results {
			r.agree(m, Tensors{"image": images(i + 1)}, Tensors{"scores": must(out.Tensor(Shape{i + 1, 5}))}, floatError)
		}
	})
}

func TestContextDescribesItsBindings(t *testing.T) {
	r := onCPU(t)
	c := r.context(r.build(classifier(), BuildOptions{Shapes: batches}))
	if in := c.Inputs()[0]; in.Bytes() != Unknown {
		t.Errorf("got %+v before a shape was set", in)
	}
	r.refused(errorOf(c.Outputs(t.Context())), `input "image"`, "set its shape")
	r.ok(c.SetShape("image", Shape{3, 8, 4, 4}))
	if in, out := c.Inputs()[0], must(c.Outputs(t.Context()))[0]; in.Bytes() != 3*128*4 || out.Name != "scores" || out.Bytes() != 3*5*4 {
		t.Errorf("got %+v and %+v", in, out)
	}
	r.refused(c.SetShape("image", Shape{9, 8, 4, 4}), "built for")
	r.refused(c.SetShape("image", Shape{Unknown, 8, 4, 4}), `input "image"`)
	r.refused(c.SetShape("scores", Shape{1, 5}), `no input "scores"`)
}

func TestEnqueueChecksEveryBuffer(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m := classifier()
		c, s := r.context(r.build(m, BuildOptions{Shapes: batches})), r.stream()
		enqueue := func() error { return c.Enqueue(r.Context(), s) }
		room := r.buffer(Uint8, 1024)
		part := func(offset int, shape ...int) *Buffer { return must(room.View(offset, Float32, shape)) }

		r.refused(enqueue(), `input "image"`, "set its shape")
		r.ok(c.SetShape("image", Shape{1, 8, 4, 4}))
		r.refused(enqueue(), `input "image" is missing`)
		r.refused(c.Bind("data", room), `no input or output "data"`, `"image"`, `"scores"`)
		r.refused(c.Bind("image", nil), `input "image" is nil`)
		r.refused(c.Bind("image", room), `input "image" holds uint8`, "float32")
		r.refused(c.Bind("image", keep(r, must(r.AllocPinned(Float32, Shape{128})))), `input "image" is in host memory`)
		r.ok(c.Bind("image", part(4, 128)), c.Bind("scores", part(512, 5)))
		r.refused(enqueue(), `output "scores" shares memory with input "image"`)
		r.ok(c.Bind("scores", part(516, 4)))
		r.refused(enqueue(), `output "scores" has 16 bytes`, "needs 20")
		closed := r.buffer(Float32, 5)
		r.ok(c.Bind("scores", closed), closed.Close())
		r.refused(enqueue(), `output "scores" is closed`)
		r.refused(c.Enqueue(r.Context(), nil), "stream is nil")
		if r.gpu != nil {
			cpu := onCPU(r.TB)
			r.refused(c.Bind("scores", cpu.buffer(Float32, 5)), `output "scores" belongs to cpu`)
			r.refused(c.Enqueue(r.Context(), cpu.stream()), "stream belongs to cpu")
		}

		// Buffers need only be aligned to their elements, and nothing beyond them is touched.
		buffers, inputs := Buffers{"image": part(4, 128), "scores": part(516, 5)}, Tensors{"image": images(1)}
		all := must(NewTensor(Shape{1024}, slices.Repeat([]uint8{7}, 1024)))
		r.ok(c.Bind("scores", buffers["scores"]), s.Upload(room, all))
		r.agree(m, inputs, must(r.infer(c, s, buffers, inputs)), floatError)
		r.ok(s.Download(all, room))
		if rest := slices.Concat(all.Bytes()[:4], all.Bytes()[536:]); slices.Min(rest) != 7 || slices.Max(rest) != 7 {
			r.Errorf("the run wrote outside its output: %v", rest)
		}
	})
}

func TestCopiesAreChecked(t *testing.T) {
	onEachDevice(t, func(r rig) {
		s, floats := r.stream(), r.buffer(Float32, 4)
		r.refused(s.Upload(floats, noise(0, 5)), "5 elements", "room for 4")
		r.refused(s.Download(noise(0, 5), floats), "5 elements", "room for 4")
		r.refused(s.Upload(floats, tensor.OfInts(1)), "is int64", "holds float32")
		r.refused(s.Upload(floats, nil), "nil")
		r.refused(s.Copy(floats, nil), "source is nil")
		r.refused(s.Copy(floats, r.buffer(Float32, 5)), "5 elements", "room for 4")
		r.refused(s.Copy(floats, r.buffer(Int32, 4)), "int32", "float32")
		r.refused(s.Copy(must(floats.View(4, Float32, Shape{3})), must(floats.View(0, Float32, Shape{2}))), "overlap")
		r.refused(errorOf(floats.View(4, Float32, Shape{4})), "does not have")
		r.refused(errorOf(floats.View(-4, Float32, Shape{1})), "does not have")
		r.refused(errorOf(floats.View(2, Float32, Shape{1})), "not aligned")
		r.refused(errorOf(floats.Tensor(Shape{4})), "Stream.Download")
		r.refused(errorOf(Device{}.Alloc(Float32, nil)), "OpenDevice")

		other, got := r.buffer(Float32, 6), noise(1, 4)
		r.ok(s.Upload(floats, noise(2, 4)), s.Copy(other, floats), s.Download(got, other), graphtest.Compare(got, noise(2, 4), 0))
	})
}

func TestOnlyAGPUsPinnedMemoryServesAnotherGPU(t *testing.T) {
	r, host, other := onGPU(t), onCPU(t), Device{Name: "cuda:1"}
	pinned := keep(r, must(r.AllocPinned(Float32, Shape{4})))
	r.ok(pinned.check(other, "it"))
	r.refused(pinned.check(host.Device, "it"), "belongs to cuda:0")
	r.refused(r.buffer(Float32, 4).check(other, "it"), "belongs to cuda:0")
	r.refused(keep(host, must(host.AllocPinned(Float32, Shape{4}))).check(other, "it"), "belongs to cpu")
}

func TestContextRunFillsTheCallersTensors(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m := classifier()
		c, inputs, outputs := r.context(r.build(m, BuildOptions{Shapes: batches})), []*Tensor{images(2)}, []*Tensor{noise(0, 2, 5)}
		r.refused(c.Run(r.Context(), inputs, []*Tensor{noise(0, 1, 5)}), `output "scores" is float32 2x5`)
		r.refused(c.Run(r.Context(), inputs, nil), "room for 0 outputs")
		r.refused(c.Run(r.Context(), nil, outputs), "got 0 inputs")
		inside := must(TensorFromBytes(Float32, Shape{2, 5}, inputs[0].Bytes()[:40]))
		r.refused(c.Run(r.Context(), inputs, []*Tensor{inside}), "shares memory")
		given := outputs[0]
		r.ok(c.Run(r.Context(), inputs, outputs))
		r.agree(m, Tensors{"image": inputs[0]}, Tensors{"scores": given}, floatError)
	})
}

func TestOutputsWhoseSizeDependsOnData(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m := head()
		c, s := r.context(r.build(m, BuildOptions{})), r.stream()
		r.refused(errorOf(c.Alloc(nil)), `output "kept"`, "depends on the data")
		kept := r.buffer(Float32, 4, 3)
		r.ok(c.Bind("kept", kept))
		buffers := keep(r, must(c.Alloc(nil)))
		buffers["kept"] = kept
		first := func(count int) Tensors { return Tensors{"rows": noise(1, 6, 4), "count": tensor.OfInts(count)} }
		r.refused(errorOf(r.infer(c, s, buffers, first(5))), `output "kept" has 48 bytes`, "5x3")
		for _, count := range []int{4, 0, 2} {
			r.agree(m, first(count), must(r.infer(c, s, buffers, first(count))), floatError)
		}
	})
}

func TestAnotherLibrarysMemoryAndStream(t *testing.T) {
	r, m := onGPU(t), classifier()
	c := r.context(r.build(m, BuildOptions{Shapes: batches}))
	image, scores, handle := must(r.gpu.Alloc(1024)), must(r.gpu.Alloc(40)), must(r.gpu.NewStream())
	s := must(r.WrapStream(uintptr(handle)))
	wrap := func(p driver.Pointer, shape ...int) (*Buffer, error) { return r.WrapPointer(uint64(p), Float32, shape) }

	r.refused(errorOf(wrap(image, 3, 128)), "room for 1024 bytes", "1536 are needed")
	r.refused(errorOf(wrap(image+512, 2, 128)), "room for 512 bytes")
	r.refused(errorOf(wrap(image+1, 1)), "not aligned")
	r.refused(errorOf(wrap(0, 1)), "not in memory of cuda:0")
	r.refused(errorOf(wrap(driver.Pointer(onCPU(t).buffer(Float32, 1).Address()), 1)), "not in memory of cuda:0")
	r.refused(errorOf(onCPU(t).WrapPointer(uint64(image), Float32, nil)), "Context.Run")

	buffers, inputs := Buffers{"image": must(wrap(image, 2, 128)), "scores": must(wrap(scores, 2, 5))}, Tensors{"image": images(2)}
	r.ok(c.Bind("image", buffers["image"]), c.Bind("scores", buffers["scores"]))
	r.agree(m, inputs, must(r.infer(c, s, buffers, inputs)), floatError)
	r.ok(r.gpu.Free(scores))
	r.refused(c.Enqueue(t.Context(), s), `output "scores"`, "freed")
	r.ok(buffers.Close(), s.Close(), r.gpu.Free(image), r.gpu.DestroyStream(handle))
}

// permutations visits every order of the items.
func permutations[T any](items []T, from int, visit func()) {
	if from == len(items) {
		visit()
	}
	for i := from; i < len(items); i++ {
		items[from], items[i] = items[i], items[from]
		permutations(items, from+1, visit)
		items[from], items[i] = items[i], items[from]
	}
}

func TestAnyOrderOfClosingWithWorkInFlight(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m, inputs, order := classifier(), Tensors{"image": images(1)}, []int{0, 1, 2, 3, 4}
		options := BuildOptions{Options: r.options(), Shapes: map[string]Profile{"image": Fixed(Shape{1, 8, 4, 4})}}
		permutations(order, 0, func() {
			e, s, pool := must(Build(r.Context(), m, options)), must(r.NewStream()), r.NewPool()
			c, result := must(e.NewContext()), must(r.AllocPinned(Float32, Shape{1, 5}))
			buffers := must(c.Alloc(pool))
			r.ok(s.Upload(buffers["image"], inputs["image"]), c.Enqueue(r.Context(), s), c.Enqueue(r.Context(), s), s.Copy(result, buffers["scores"]))
			for _, i := range slices.Concat(order, order) {
				r.ok([]io.Closer{e, c, s, pool, buffers}[i].Close())
			}
			scores := must(result.Tensor(Shape{1, 5}))
			r.ok(result.Close())
			r.agree(m, inputs, Tensors{"scores": scores}, floatError)

			for i, err := range []error{
				errorOf(e.Run(r.Context(), inputs)), errorOf(e.NewContext()), c.Enqueue(r.Context(), s), c.SetShape("image", nil),
				s.Synchronize(), errorOf(s.Record()), errorOf(pool.Alloc(Int8, nil)), errorOf(result.Tensor(nil)),
			} {
				if !errors.Is(err, ErrClosed) {
					r.Fatalf("use %d after closing in the order %v: got %v", i, order, err)
				}
			}
		})
	})
}

func TestPoolReusesMemoryOnlyOnceItIsIdle(t *testing.T) {
	r := onCPU(t)
	pool, s, gate := keep(r, r.NewPool()), r.stream(), make(chan struct{})
	alloc := func() *Buffer { return keep(r, must(pool.Alloc(Float32, Shape{1000}))) }
	first := alloc()
	r.ok(s.queue.Go(nil, func() error { <-gate; return nil }), s.Copy(first, r.buffer(Float32, 1000)), first.Close())
	second := alloc()
	close(gate)
	r.ok(s.Synchronize())
	if third := alloc(); second.Address() == first.Address() || third.Address() != first.Address() {
		t.Errorf("got the addresses %#x, %#x and %#x", first.Address(), second.Address(), third.Address())
	}
	r.refused(s.Upload(first, noise(0, 1)), "closed")
}

func TestPoolGivesUpItsMemoryBeforeRunningOut(t *testing.T) {
	r := onGPU(t)
	r.gpu.limit = 1 << 20
	pool := keep(r, r.NewPool())
	for _, bytes := range []int{600 << 10, 800 << 10} {
		r.ok(must(pool.Alloc(Uint8, Shape{bytes})).Close())
	}
}
