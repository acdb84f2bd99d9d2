package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/octane/octane"
	"github.com/octane/octane/serve/internal/pb"
)

// maxListed limits the tensors and parameters in a request, each of which takes far more memory than it does bytes to send.
const maxListed = 1024

var datatypes = map[octane.DType]string{
	octane.Bool: "BOOL", octane.Float16: "FP16", octane.BFloat16: "BF16", octane.Float32: "FP32", octane.Float64: "FP64",
	octane.Int8: "INT8", octane.Int16: "INT16", octane.Int32: "INT32", octane.Int64: "INT64",
	octane.Uint8: "UINT8", octane.Uint16: "UINT16", octane.Uint32: "UINT32", octane.Uint64: "UINT64",
}

// request is an inference request of either protocol.
type request struct {
	inputs  octane.Tensors
	outputs []string
	timeout int64  // in microseconds; zero for none
	recycle func() // unless nil, gives up the memory in which the inputs lie
}

// addInput checks a tensor's description, and then has it made.
func (r *request) addInput(name, datatype string, dimensions []int64, read func(octane.DType, octane.Shape) (*octane.Tensor, error)) (err error) {
	if r.inputs[name] != nil {
		return invalid("input %.80q is given twice", name)
	}
	var dtype octane.DType
	for candidate, text := range datatypes {
		if text == datatype {
			dtype = candidate
		}
	}
	shape := convert[int](dimensions)
	switch err := octane.Shape(shape).Check(); {
	case !dtype.Valid():
		return invalid("input %.80q has the datatype %.20q, which is not supported", name, datatype)
	case err != nil:
		return invalid("input %.80q: %w", name, err)
	case !octane.Shape(shape).Static():
		return invalid("input %.80q has the shape %v, but needs a size for each dimension", name, dimensions)
	}
	if r.inputs[name], err = read(dtype, shape); err != nil {
		return fmt.Errorf("input %.80q: %w", name, err)
	}
	return nil
}

// rawTensor wraps the bytes that a client sent.
func rawTensor(dtype octane.DType, shape octane.Shape, data []byte) (*octane.Tensor, error) {
	if dtype == octane.Bool && slices.ContainsFunc(data, func(b byte) bool { return b > 1 }) {
		return nil, errors.New("a BOOL is a byte of 0 or 1")
	}
	return octane.TensorFromBytes(dtype, shape, data)
}

// addOutput refuses the extensions that would change what an output means.
func (r *request) addOutput(name string, classification, sharedMemory bool) error {
	if classification || sharedMemory {
		return failure(connect.CodeUnimplemented, "output %.80q: Triton's classification and shared memory extensions are not supported", name)
	}
	r.outputs = append(r.outputs, name)
	return nil
}

func convert[To, From int | int64](values []From) []To {
	converted := make([]To, len(values))
	for i, v := range values {
		converted[i] = To(v)
	}
	return converted
}

// answer has the outputs that were asked for, in order.
type answer struct {
	version string
	names   []string
	outputs octane.Tensors
}

// infer serves a request. It decodes it only if the model has room in its queue.
func (s *server) infer(ctx context.Context, name, version string, decode func(*request) error) (_ answer, err error) {
	began := time.Now()
	m, err := s.acquire(name, version)
	if err != nil {
		s.metrics.requests.WithLabelValues("", "", classify(err).code.String()).Inc() // a label must not be the client's to choose
		return answer{}, err
	}
	defer m.release()
	defer func() { s.record(ctx, m, time.Since(began), err) }()
	if m.queue.isFull() {
		return answer{}, errQueueFull
	}
	r, a := request{inputs: octane.Tensors{}}, answer{version: m.version}
	if err := decode(&r); err != nil {
		return a, err
	}
	if a.names, err = m.wanted(r.outputs); err != nil {
		return a, err
	}
	if err := m.engines[0].CheckInputs(r.inputs); err != nil {
		return a, err
	}
	if r.timeout > 0 && r.timeout < s.Timeout.Microseconds() {
		limited, cancel := context.WithDeadline(ctx, began.Add(time.Duration(r.timeout)*time.Microsecond))
		defer cancel()
		ctx = limited
	}
	if a.outputs, err = m.queue.run(ctx, r); err != nil && classify(err).code == connect.CodeInvalidArgument && !s.isLive() {
		return a, failure(connect.CodeInternal, "%w", err)
	}
	for _, t := range a.outputs {
		accountOf(ctx).force(len(t.Bytes()))
	}
	return a, err
}

func (s *server) acquire(name, version string) (*model, error) {
	m, err := s.models.acquire(name, version)
	if err != nil && !s.ready.Load() {
		return nil, failure(connect.CodeUnavailable, "the server is not ready, and %w", err)
	}
	return m, err
}

func (s *server) record(ctx context.Context, m *model, elapsed time.Duration, err error) {
	code, level := "ok", slog.LevelDebug
	if err == nil {
		m.metrics.latency.Observe(elapsed.Seconds())
	} else if code = classify(err).code.String(); code == connect.CodeInternal.String() {
		level = slog.LevelError
	}
	s.metrics.requests.WithLabelValues(m.id.name, m.version, code).Inc()
	m.log.Log(ctx, level, "request", "code", code, "seconds", elapsed.Seconds(), "error", err)
}

func (s *server) isModelReady(name, version string) bool {
	m, err := s.acquire(name, version)
	if err != nil {
		return false
	}
	m.release()
	return s.isLive()
}

func serverMetadata() *pb.ServerMetadata {
	return &pb.ServerMetadata{Name: "octane", Version: octane.Version(), Extensions: []string{"binary_tensor_data"}}
}

func (s *server) modelMetadata(name, version string) (*pb.ModelMetadata, error) {
	m, err := s.acquire(name, version)
	if err != nil {
		return nil, err
	}
	defer m.release()
	describeAll := func(ports []octane.Port) (described []*pb.Tensor) {
		for _, port := range ports {
			described = append(described, describe(port.Name, port.DType, port.Shape))
		}
		return described
	}
	engine := m.engines[0]
	return &pb.ModelMetadata{
		Name: name, Versions: s.models.versions(name), Platform: "octane_engine",
		Inputs: describeAll(engine.Inputs()), Outputs: describeAll(engine.Outputs()),
	}, nil
}

func describe(name string, dtype octane.DType, shape octane.Shape) *pb.Tensor {
	return &pb.Tensor{Name: name, Datatype: datatypes[dtype], Shape: convert[int64](shape)}
}
