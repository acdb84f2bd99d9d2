package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/octane/octane"
)

const (
	// With two runs under way, one computes while the other is gathered, copied or answered.
	defaultInstances = 2
	// A CPU gains little from large batches, and a GPU from large batches of large inputs.
	cpuBatch, gpuBatch, usualBatchBytes = 4, 64, 40 << 20
)

// model is one version, with an engine on each device.
type model struct {
	id      modelID
	version string
	engines []*octane.Engine
	lanes   []*lane
	outputs []string
	queue   *queue
	metrics modelMetrics
	log     *slog.Logger

	users, workers sync.WaitGroup
}

func openModel(ctx context.Context, at location, devices []octane.Device, o Options, all *metrics) (*model, error) {
	m := &model{id: at.modelID, version: strconv.Itoa(at.version)}
	m.log, m.metrics = o.Log.With("model", at.name, "version", m.version), all.of(at.name, m.version)
	var runs []runFunc
	for _, device := range devices {
		o.Engine.Device = device.Name
		more, err := m.addDevice(ctx, at.path, o, len(devices))
		if err != nil {
			m.free()
			return nil, fmt.Errorf("model %q, version %d: %w", at.name, at.version, err)
		}
		runs = append(runs, more...)
	}
	for _, run := range runs {
		m.workers.Go(func() { m.queue.work(run) })
	}
	return m, nil
}

// addDevice returns a function for each of the device's workers.
func (m *model) addDevice(ctx context.Context, path string, o Options, devices int) (runs []runFunc, err error) {
	engine, err := openEngine(ctx, path, o.Engine)
	if err != nil {
		return nil, err
	}
	instances := cmp.Or(o.Instances, defaultInstances)
	if m.engines = append(m.engines, engine); len(m.engines) == 1 {
		if err := m.openQueue(o, devices*instances); err != nil {
			return nil, err
		}
	}
	for range instances {
		run := plainRun(engine)
		if m.queue.staging != nil {
			l, err := newLane(ctx, engine, m.queue.staging, m.queue.maxRows)
			if err != nil {
				return nil, fmt.Errorf("for batches of up to %d: %w", m.queue.maxRows, err)
			}
			m.lanes, run = append(m.lanes, l), l.run
		}
		runs = append(runs, run)
	}
	m.log.Info("loaded", "device", engine.Device().Name, "precision", engine.Info().Precision, "max_batch", m.queue.maxRows)
	return runs, nil
}

// openQueue sets up what all devices share, after the first one's engine.
func (m *model) openQueue(o Options, workers int) (err error) {
	engine := m.engines[0]
	m.queue = newQueue(o.MaxQueue, m.batchLimit(o.MaxBatch), o.MaxDelay, m.metrics)
	for _, port := range engine.Outputs() {
		m.outputs = append(m.outputs, port.Name)
	}
	if m.queue.maxRows > 1 && engine.Device().Name != "cpu" && fitsLane(engine.Inputs()) {
		m.queue.staging, err = newStaging(engine, workers*m.queue.maxRows, o.MaxQueue)
	}
	return err
}

func openEngine(ctx context.Context, path string, options octane.Options) (*octane.Engine, error) {
	if !strings.HasSuffix(path, ".onnx") {
		return octane.Load(ctx, path, options)
	}
	network, err := octane.Open(path, octane.ModelOptions{})
	if err != nil {
		return nil, err
	}
	return octane.Build(ctx, network, octane.BuildOptions{Options: options})
}

func (m *model) batchLimit(wanted int) int {
	engine := m.engines[0]
	if err := engine.CheckBatching(); err != nil {
		m.log.Info("requests will not be batched", "reason", err)
		return 1
	}
	usual, most := gpuBatch, math.MaxInt
	if engine.Device().Name == "cpu" {
		usual = cpuBatch
	}
	for _, in := range engine.Inputs() {
		if rowBytes := in.Shape[1:].Size() * in.DType.Size(); rowBytes > 0 {
			usual = min(usual, max(usualBatchBytes/rowBytes, 1))
		}
		if in.Profile != nil {
			most = min(most, in.Profile.Max[0])
		}
	}
	return min(cmp.Or(wanted, usual), most)
}

// wanted checks the names of the outputs that a request asks for. To name none is to ask for all.
func (m *model) wanted(names []string) ([]string, error) {
	for i, name := range names {
		if !slices.Contains(m.outputs, name) {
			return nil, invalid("there is no output %.80q; the outputs are %q", name, m.outputs)
		}
		if slices.Index(names, name) < i {
			return nil, invalid("output %q is asked for twice", name)
		}
	}
	if len(names) == 0 {
		return m.outputs, nil
	}
	return names, nil
}

func (m *model) release() { m.users.Done() }

// close waits for the model's requests.
func (m *model) close() {
	m.users.Wait()
	m.queue.close()
	m.workers.Wait()
	m.free()
	m.log.Info("unloaded")
}

func (m *model) free() {
	var err error
	for _, l := range m.lanes {
		err = errors.Join(err, l.close())
	}
	if m.queue != nil && m.queue.staging != nil {
		err = errors.Join(err, m.queue.staging.buffers.Close())
	}
	for _, engine := range m.engines {
		err = errors.Join(err, engine.Close())
	}
	if err != nil {
		m.log.Error("cannot free an engine", "error", err)
	}
}
