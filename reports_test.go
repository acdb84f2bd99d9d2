package octane

import "testing"

// The mistakes in this file are those behind public reports of CUDA faults under TensorRT.

func calibratedClassifier(r rig) (*Model, *Engine) {
	m := classifier()
	return m, r.build(m, BuildOptions{Shapes: batches, Calibration: yielding(Tensors{"image": noise(0, 64, 8, 4, 4)}), Method: MinMax})
}

func TestBuffersSizedForASmallerBatch(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m, e := calibratedClassifier(r)
		c, s := r.context(e), r.stream()
		buffers := Buffers{"image": r.buffer(Float32, 2, 8, 4, 4), "scores": r.buffer(Float32, 2, 5)}
		r.ok(c.Bind("image", buffers["image"]), c.Bind("scores", buffers["scores"]), c.SetShape("image", Shape{maxBatch, 8, 4, 4}))
		r.refused(c.Enqueue(r.Context(), s), `input "image" has 1024 bytes`, "needs 4096", "allocate it for the largest shape")

		inputs := Tensors{"image": images(2)} // the engine needs no more than the call's batch
		r.agree(m, inputs, must(r.infer(c, s, buffers, inputs)), int8Error)
	})
}

func TestPooledBuffersWithoutTheBatchFactorAndAContextPerCall(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m, e := calibratedClassifier(r)
		pool, s, inputs := keep(r, r.NewPool()), r.stream(), Tensors{"image": images(4)}
		call := func(scores int) (Tensors, error) {
			c := must(e.NewContext())
			defer c.Close()
			buffers := Buffers{"image": must(pool.Alloc(Float32, Shape{4, 128})), "scores": must(pool.Alloc(Float32, Shape{scores}))}
			defer buffers.Close()
			r.ok(c.Bind("image", buffers["image"]), c.Bind("scores", buffers["scores"]))
			return r.infer(c, s, buffers, inputs)
		}
		for range 3 {
			// The pool's block would be large enough, which must not hide the mistake.
			r.refused(errorOf(call(5)), `output "scores" has 20 bytes`, "needs 80", "batch included")
			r.agree(m, inputs, must(call(4*5)), int8Error)
		}
	})
}

func TestIntegerInputsSuppliedAsFloats(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m, inputs := pillars(), scan(6)
		floats := Tensors{"voxels": inputs["voxels"], "coors": inputs["coors"].Convert(Float32)}
		disguised := Tensors{"voxels": inputs["voxels"], "coors": must(TensorFromBytes(Int32, Shape{6}, floats["coors"].Bytes()))}
		wrongType := []string{`input "coors"`, "float32", "convert the data to int32"}
		wrongBits := []string{`node "scatter"`, "valid range -16 to 15", "has the bits of the float32"}

		build := func(batch Tensors) (*Engine, error) {
			return Build(r.Context(), m, BuildOptions{Options: r.options(), Calibration: yielding(batch, scan(12))})
		}
		r.refused(errorOf(build(floats)), append(wrongType, "calibration batch 1")...)
		r.refused(errorOf(build(disguised)), wrongBits...)
		e := keep(r, must(build(inputs)))

		r.refused(errorOf(e.Run(r.Context(), floats)), wrongType...)
		r.refused(errorOf(e.Run(r.Context(), disguised)), wrongBits...)
		r.agree(m, inputs, must(e.Run(r.Context(), inputs)), int8Error)

		c, s := r.context(e), r.stream()
		r.refused(c.Bind("coors", r.buffer(Float32, 6)), wrongType...)
		r.ok(c.SetShape("voxels", Shape{6, 4}), c.SetShape("coors", Shape{6}))
		buffers := keep(r, must(c.Alloc(nil)))
		r.refused(errorOf(r.infer(c, s, buffers, disguised)), wrongBits...)
		r.agree(m, inputs, must(r.infer(c, s, buffers, inputs)), int8Error)
	})
}

func TestEngineClosedBeforeItsContexts(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m, e := calibratedClassifier(r)
		first, second, s := r.context(e), r.context(e), r.stream()
		r.ok(e.Close(), first.Close())
		r.refused(errorOf(e.NewContext()), "the engine is closed", "load it again")
		inputs := Tensors{"image": images(3)}
		r.agree(m, inputs, must(r.infer(second, s, keep(r, must(second.Alloc(nil))), inputs)), int8Error)
	})
}
