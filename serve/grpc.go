package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/octane/octane"
	"github.com/octane/octane/serve/internal/pb"
)

const grpcService = "/inference.GRPCInferenceService/"

func (s *server) routeGRPC(public, guarded *http.ServeMux) {
	health := func(ok func() bool) func(context.Context, *pb.Query) (*pb.Health, error) {
		return func(context.Context, *pb.Query) (*pb.Health, error) { return &pb.Health{Ok: ok()}, nil }
	}
	small := connect.WithReadMaxBytes(maxFieldBytes)
	route(public, "ServerLive", health(s.isLive), small)
	route(public, "ServerReady", health(s.isReady), small)
	route(guarded, "ModelReady", func(_ context.Context, q *pb.Query) (*pb.Health, error) {
		return &pb.Health{Ok: s.isModelReady(q.Name, q.Version)}, nil
	}, small)
	route(guarded, "ServerMetadata", func(context.Context, *pb.Query) (*pb.ServerMetadata, error) { return serverMetadata(), nil }, small)
	route(guarded, "ModelMetadata", func(_ context.Context, q *pb.Query) (*pb.ModelMetadata, error) {
		return s.modelMetadata(q.Name, q.Version)
	}, small)
	route(guarded, "ModelInfer", s.inferGRPC, connect.WithReadMaxBytes(int(s.MaxRequestBytes)))
}

func route[In, Out any](mux *http.ServeMux, method string, call func(context.Context, *In) (*Out, error), limit connect.HandlerOption) {
	handler := connect.NewUnaryHandlerSimple(grpcService+method, func(ctx context.Context, in *In) (*Out, error) {
		out, err := call(ctx, in)
		if err != nil {
			return nil, classify(err).grpc()
		}
		return out, nil
	}, limit, connect.WithCodec(codec{}), connect.WithCompression("gzip", nil, nil)) // inflating would escape the budget
	mux.HandleFunc(grpcService+method, func(w http.ResponseWriter, r *http.Request) {
		if kind := r.Header.Get("Content-Type"); kind != "application/grpc" && kind != "application/grpc+proto" {
			w.WriteHeader(http.StatusUnsupportedMediaType)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// maxFieldBytes limits the parts of a request that are not tensors.
const maxFieldBytes = 4096

// codec is protobuf's, but refuses a message that would swell far beyond its size when decoded.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(message any) ([]byte, error) { return proto.Marshal(message.(proto.Message)) }

func (codec) Unmarshal(data []byte, message any) error {
	const inputs, rawInputs = 5, 7
	for rest, fields := data, 0; len(rest) > 0; fields++ {
		number, _, size := protowire.ConsumeField(rest)
		switch {
		case size < 0:
			return protowire.ParseError(size)
		case fields == maxListed || size > maxFieldBytes && number != inputs && number != rawInputs:
			return fmt.Errorf("a request may have %d fields, of %d bytes each unless they are inputs", maxListed, maxFieldBytes)
		}
		rest = rest[size:]
	}
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, message.(proto.Message))
}

func (s *server) inferGRPC(ctx context.Context, in *pb.InferRequest) (*pb.InferResponse, error) {
	a, err := s.infer(ctx, in.ModelName, in.ModelVersion, func(r *request) error { return decodeGRPC(in, r, accountOf(ctx)) })
	if err != nil {
		return nil, err
	}
	out := &pb.InferResponse{ModelName: in.ModelName, ModelVersion: a.version, Id: in.Id}
	for _, name := range a.names {
		t := a.outputs[name]
		out.Outputs, out.RawOutputs = append(out.Outputs, describe(name, t.DType(), t.Shape())), append(out.RawOutputs, t.Bytes())
	}
	return out, nil
}

func decodeGRPC(in *pb.InferRequest, r *request, held *account) error {
	if len(in.RawInputs) > 0 && len(in.RawInputs) != len(in.Inputs) {
		return invalid("there are %d inputs, but %d raw contents", len(in.Inputs), len(in.RawInputs))
	}
	for i, input := range in.Inputs {
		err := r.addInput(input.Name, input.Datatype, input.Shape, func(dtype octane.DType, shape octane.Shape) (*octane.Tensor, error) {
			if len(in.RawInputs) > 0 {
				return rawTensor(dtype, shape, in.RawInputs[i])
			}
			if err := held.charge(shape.Size() * dtype.Size()); err != nil {
				return nil, err
			}
			return typedTensor(dtype, shape, input.Contents)
		})
		if err != nil {
			return err
		}
	}
	for _, output := range in.Outputs {
		if err := r.addOutput(output.Name, output.Parameters["classification"] != nil, output.Parameters["shared_memory_region"] != nil); err != nil {
			return err
		}
	}
	r.timeout = in.Parameters["timeout"].GetInteger()
	return nil
}

func typedTensor(dtype octane.DType, shape octane.Shape, c *pb.Contents) (*octane.Tensor, error) {
	switch dtype {
	case octane.Bool:
		return octane.NewTensor(shape, c.GetBools())
	case octane.Int8:
		return narrowTensor[int8](shape, c.GetInts())
	case octane.Int16:
		return narrowTensor[int16](shape, c.GetInts())
	case octane.Int32:
		return octane.NewTensor(shape, c.GetInts())
	case octane.Int64:
		return octane.NewTensor(shape, c.GetLongs())
	case octane.Uint8:
		return narrowTensor[uint8](shape, c.GetUints())
	case octane.Uint16:
		return narrowTensor[uint16](shape, c.GetUints())
	case octane.Uint32:
		return octane.NewTensor(shape, c.GetUints())
	case octane.Uint64:
		return octane.NewTensor(shape, c.GetUlongs())
	case octane.Float32:
		return octane.NewTensor(shape, c.GetFloats())
	case octane.Float64:
		return octane.NewTensor(shape, c.GetDoubles())
	}
	return nil, errors.New("16-bit floats can only be sent as raw contents")
}

func narrowTensor[To int8 | int16 | uint8 | uint16, From int32 | uint32](shape octane.Shape, wide []From) (*octane.Tensor, error) {
	values := make([]To, len(wide))
	for i, v := range wide {
		if values[i] = To(v); From(values[i]) != v {
			return nil, fmt.Errorf("element %d is %d, which does not fit %T", i, v, values[i])
		}
	}
	return octane.NewTensor(shape, values)
}
