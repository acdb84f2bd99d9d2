package sim

import "github.com/octane/octane/internal/cuda/driver"

// recording is captured work.
type recording struct{ steps []func() }

type event struct {
	recorded bool
	clock    int
	capture  *recording // which a stream joins by waiting for the event
}

func (d *Device) enqueue(s driver.Stream, step func()) error {
	return d.call(func() {
		if r := lookup(d.streams, s); r != nil {
			r.steps = append(r.steps, step)
		} else {
			step()
		}
	})
}

// NewStream implements driver.Device.
func (d *Device) NewStream() (driver.Stream, error) { return create(d, d.streams, nil), nil }

// Synchronize implements driver.Device.
func (d *Device) Synchronize(s driver.Stream) error {
	return d.call(func() { d.requireLive(s) })
}

func (d *Device) requireLive(s driver.Stream) {
	if lookup(d.streams, s) != nil {
		fail("the stream is being captured")
	}
}

// DestroyStream implements driver.Device.
func (d *Device) DestroyStream(s driver.Stream) error { return destroy(d, d.streams, s) }

// NewEvent implements driver.Device.
func (d *Device) NewEvent() (driver.Event, error) { return create(d, d.events, new(event)), nil }

// NewMarker implements driver.Device.
func (d *Device) NewMarker() (driver.Event, error) { return d.NewEvent() }

// Record implements driver.Device.
func (d *Device) Record(e driver.Event, s driver.Stream) error {
	return d.call(func() { *lookup(d.events, e) = event{true, d.clock, lookup(d.streams, s)} })
}

// Wait implements driver.Device.
func (d *Device) Wait(s driver.Stream, e driver.Event) error {
	return d.call(func() {
		own, other := lookup(d.streams, s), lookup(d.events, e).capture
		if own != nil && own != other {
			fail("a captured stream waits for an event from outside its capture")
		}
		d.streams[s] = other
	})
}

func (d *Device) liveEvent(e driver.Event) *event {
	found := lookup(d.events, e)
	if found.capture != nil {
		fail("the event was recorded in a capture")
	}
	return found
}

// WaitEvent implements driver.Device.
func (d *Device) WaitEvent(e driver.Event) error { return d.call(func() { d.liveEvent(e) }) }

// Done implements driver.Device.
func (d *Device) Done(e driver.Event) (bool, error) {
	err := d.WaitEvent(e)
	return err == nil, err
}

// Elapsed implements driver.Device. A warp's instruction takes a nanosecond, and an event a microsecond.
func (d *Device) Elapsed(start, end driver.Event) (milliseconds float64, err error) {
	err = d.call(func() {
		from, to := d.liveEvent(start), d.liveEvent(end)
		if !from.recorded || !to.recorded {
			fail("the event has not been recorded")
		}
		milliseconds = 1e-3 + 1e-6*float64(to.clock-from.clock)
	})
	return milliseconds, err
}

// DestroyEvent implements driver.Device.
func (d *Device) DestroyEvent(e driver.Event) error { return destroy(d, d.events, e) }

// Capture implements driver.Device.
func (d *Device) Capture(s driver.Stream, enqueue func() error) (driver.Graph, error) {
	r := new(recording)
	err := d.call(func() {
		if d.requireLive(s); s == 0 {
			fail("the default stream cannot be captured")
		}
		d.streams[s] = r
	})
	if err != nil {
		return 0, err
	}
	defer d.endCapture(r)
	if err := enqueue(); err != nil {
		return 0, err
	}
	return create(d, d.graphs, r), nil
}

func (d *Device) endCapture(r *recording) {
	d.lock.Lock()
	defer d.lock.Unlock()
	for s, capture := range d.streams {
		if capture == r {
			d.streams[s] = nil
		}
	}
}

// Replay implements driver.Device.
func (d *Device) Replay(g driver.Graph, s driver.Stream) error {
	return d.call(func() {
		d.requireLive(s)
		for _, step := range lookup(d.graphs, g).steps {
			step()
		}
	})
}

// DestroyGraph implements driver.Device.
func (d *Device) DestroyGraph(g driver.Graph) error { return destroy(d, d.graphs, g) }
