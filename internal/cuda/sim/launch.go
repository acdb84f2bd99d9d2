package sim

import (
	"bytes"
	"slices"
	"sync"

	"github.com/octane/octane/internal/cuda/driver"
)

// Launch implements driver.Device.
func (d *Device) Launch(l driver.Launch, s driver.Stream) error {
	l.Params = slices.Clone(l.Params)
	for i, param := range l.Params {
		l.Params[i] = bytes.Clone(param)
	}
	return d.enqueue(s, func() {
		f := lookup(d.functions, l.Function)
		if err := catch(func() { d.run(f, l) }); err != nil {
			fail("kernel %s: %v", f.name, err)
		}
	})
}

func (f function) check(l driver.Launch) {
	switch {
	case l.Grid < 1 || l.Block < 1 || l.Block > min(f.threads, 1024):
		fail("cannot launch %d blocks of %d threads", l.Grid, l.Block)
	case l.SharedBytes > f.sharedBytes:
		fail("launched with %d bytes of shared memory, but loaded for %d", l.SharedBytes, f.sharedBytes)
	case !slices.EqualFunc(l.Params, f.params, func(param []byte, size int) bool { return len(param) == size }):
		fail("the arguments do not have the parameters' sizes, %v", f.params)
	}
}

// registerFiles are kept between launches: a big kernel's take megabytes for each warp.
var registerFiles = sync.Pool{New: func() any { return new([]lanes) }}

func (d *Device) run(f function, l driver.Launch) {
	f.check(l)
	b := &block{device: d, program: f.program, launch: l, shared: newShared(l.SharedBytes)}
	for index := range (l.Block + warpSize - 1) / warpSize {
		file := registerFiles.Get().(*[]lanes)
		defer registerFiles.Put(file)
		*file = slices.Grow((*file)[:0], f.registers)[:f.registers]
		b.warps = append(b.warps, newWarp(b, index, *file))
	}
	ordered := !l.Programmatic
	for id := range l.Grid {
		b.run(id)
		ordered = ordered || !b.early
	}
	if !ordered {
		fail("no block runs griddepcontrol.wait, so the next kernel may overtake the previous one")
	}
}
