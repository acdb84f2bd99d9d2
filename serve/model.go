package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/octane/octane"
)

// On a GPU, one run computes while another is copied in or out. A CPU gains little from large batches.
const (
	gpuInstances, gpuBatch = 2, 64
	cpuInstances, cpuBatch = 2, 4
)

// model is one version, with an engine on each device.
type model struct {
	id      modelID
	version string
	engines []*octane.Engine
	outputs []string
	queue   *queue
	metrics modelMetrics
	log     *slog.Logger

	users, workers sync.WaitGroup
}

func openModel(ctx context.Context, at location, devices []octane.Device, o Options, all *metrics) (*model, error) {
	m := &model{id: at.modelID, version: strconv.Itoa(at.version)}
	m.log = o.Log.With("model", at.name, "version", m.version)
	instances, maxBatch := cmp.Or(o.Instances, gpuInstances), cmp.Or(o.MaxBatch, gpuBatch)
	if devices[0].Name == "cpu" {
		instances, maxBatch = cmp.Or(o.Instances, cpuInstances), cmp.Or(o.MaxBatch, cpuBatch)
	}
	for i, device := range devices {
		o.Engine.Device = device.Name
		engine, err := openEngine(ctx, at.path, o.Engine)
		if err == nil {
			if m.engines = append(m.engines, engine); i == 0 {
				maxBatch = m.limitBatch(maxBatch)
			}
			err = warmUp(ctx, engine, maxBatch)
		}
		if err != nil {
			m.closeEngines()
			return nil, fmt.Errorf("model %q, version %d: %w", at.name, at.version, err)
		}
	}
	for _, port := range m.engines[0].Outputs() {
		m.outputs = append(m.outputs, port.Name)
	}
	m.metrics = all.of(at.name, m.version)
	m.queue = newQueue(o.MaxQueue, maxBatch, o.MaxDelay, m.metrics)
	for _, engine := range m.engines {
		for range instances {
			m.workers.Go(func() { m.queue.work(engine.Run) })
		}
		m.log.Info("loaded", "device", engine.Device().Name, "precision", engine.Info().Precision, "max_batch", maxBatch)
	}
	return m, nil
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

func (m *model) limitBatch(wanted int) int {
	if err := m.engines[0].CheckBatching(); err != nil {
		m.log.Info("requests will not be batched", "reason", err)
		return 1
	}
	for _, in := range m.engines[0].Inputs() {
		if in.Profile != nil {
			wanted = min(wanted, in.Profile.Max[0])
		}
	}
	return wanted
}

// warmUp compiles and tunes for a full batch, so that no request waits for that. An engine with a
// profile or fixed shapes did so when it loaded, and with other open dimensions the shapes are anyone's guess.
func warmUp(ctx context.Context, engine *octane.Engine, rows int) (err error) {
	inputs := octane.Tensors{}
	for _, in := range engine.Inputs() {
		if rows < 2 || in.Profile != nil || !in.Shape[1:].Static() {
			return nil
		}
		if inputs[in.Name], err = octane.Zeros(in.DType, in.Shape.With(0, rows)); err != nil {
			return err
		}
	}
	_, err = engine.Layers(ctx, inputs, 0)
	return err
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
	m.closeEngines()
	m.log.Info("unloaded")
}

func (m *model) closeEngines() {
	var err error
	for _, engine := range m.engines {
		err = errors.Join(err, engine.Close())
	}
	if err != nil {
		m.log.Error("cannot free an engine", "error", err)
	}
}
