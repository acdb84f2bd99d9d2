package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"

	"connectrpc.com/connect"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/octane/octane"
	"github.com/octane/octane/serve/internal/pb"
)

// jsonLengthHeader says where a body's JSON ends and its binary tensors begin.
const jsonLengthHeader = "Inference-Header-Content-Length"

func (s *server) handler() http.Handler {
	public, guarded := http.NewServeMux(), http.NewServeMux()
	public.Handle("/", s.admit(guarded))
	public.HandleFunc("GET /v2/health/live", func(w http.ResponseWriter, _ *http.Request) { writeHealth(w, "live", s.isLive()) })
	public.HandleFunc("GET /v2/health/ready", func(w http.ResponseWriter, _ *http.Request) { writeHealth(w, "ready", s.isReady()) })
	guarded.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{}))
	guarded.HandleFunc("GET /v2", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, serverMetadata()) })
	for _, model := range []string{"/v2/models/{name}", "/v2/models/{name}/versions/{version}"} {
		guarded.HandleFunc("GET "+model, s.describeHTTP)
		guarded.HandleFunc("POST "+model+"/infer", s.inferHTTP)
		guarded.HandleFunc("GET "+model+"/ready", func(w http.ResponseWriter, r *http.Request) {
			writeHealth(w, "ready", s.isModelReady(r.PathValue("name"), r.PathValue("version")))
		})
	}
	guarded.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeFailure(w, r, failure(connect.CodeUnimplemented, "%s %.200q is not part of the Open Inference Protocol v2", r.Method, r.URL.Path))
	})
	s.routeGRPC(public, guarded)
	return public
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has gone
}

// writeHealth says no with a status in the 400s, as the protocol demands.
func writeHealth(w http.ResponseWriter, what string, ok bool) {
	status := http.StatusOK
	if !ok {
		status = http.StatusBadRequest
	}
	writeJSON(w, status, map[string]bool{what: ok})
}

func (s *server) describeHTTP(w http.ResponseWriter, r *http.Request) {
	m, err := s.modelMetadata(r.PathValue("name"), r.PathValue("version"))
	if err != nil {
		writeFailure(w, r, err)
		return
	}
	asJSON := func(tensors []*pb.Tensor) (described []jsonTensor) {
		for _, t := range tensors {
			described = append(described, jsonTensorOf(t))
		}
		return described
	}
	writeJSON(w, http.StatusOK, map[string]any{
		"name": m.Name, "versions": m.Versions, "platform": m.Platform, "inputs": asJSON(m.Inputs), "outputs": asJSON(m.Outputs),
	})
}

func (s *server) inferHTTP(w http.ResponseWriter, r *http.Request) {
	var in jsonRequest
	name, held, body := r.PathValue("name"), accountOf(r.Context()), bodies.Get().(*bytes.Buffer)
	recycleBody := sync.OnceFunc(func() { recycle(body) })
	defer recycleBody() // the inputs lie in it, and infer does not return while they are in use
	a, err := s.infer(r.Context(), name, r.PathValue("version"), func(out *request) error {
		out.recycle = recycleBody
		text, binary, err := readBody(r, body, held)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &in); err != nil {
			return fmt.Errorf("the request's JSON: %w", err)
		}
		return in.decode(out, binary, held)
	})
	if err == nil {
		err = writeAnswer(w, name, in, a, held)
	}
	if err != nil {
		r.Body.(meteredBody).discard()
		writeFailure(w, r, err)
	}
}

// roomAtOnce is room for an image, which a body gets before it arrives, to spare copies.
const roomAtOnce = 1 << 20

// bodies spares the garbage collector gigabytes a second.
var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func recycle(body *bytes.Buffer) {
	if body.Reset(); body.Cap() <= 2*roomAtOnce {
		bodies.Put(body)
	}
}

func readBody(r *http.Request, body *bytes.Buffer, held *account) (text, binary []byte, err error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, nil, failure(connect.CodeUnimplemented, "compressed requests are not supported")
	}
	room := int(min(max(r.ContentLength, 0), roomAtOnce)) + bytes.MinRead
	if err := held.prepay(room); err != nil {
		return nil, nil, err
	}
	body.Grow(room)
	if _, err := io.Copy(body, r.Body); err != nil {
		return nil, nil, err
	}
	length := body.Len()
	if header := r.Header.Get(jsonLengthHeader); header != "" {
		if length, err = strconv.Atoi(header); err != nil || length < 0 || length > body.Len() {
			return nil, nil, invalid("%s is %.20q, but the body has %d bytes", jsonLengthHeader, header, body.Len())
		}
	}
	return body.Bytes()[:length], body.Bytes()[length:], nil
}

func (in jsonRequest) decode(r *request, binary []byte, held *account) error {
	for _, input := range in.Inputs {
		err := r.addInput(input.Name, input.Datatype, input.Shape, func(dtype octane.DType, shape octane.Shape) (*octane.Tensor, error) {
			if input.Parameters == nil || input.Parameters.BinaryDataSize == nil {
				return parseElements(dtype, shape, input.Data, held)
			}
			size := *input.Parameters.BinaryDataSize
			if size < 0 || size > len(binary) {
				return nil, fmt.Errorf("its binary_data_size is %d, but %d bytes are left", size, len(binary))
			}
			data := binary[:size]
			binary = binary[size:]
			return rawTensor(dtype, shape, data)
		})
		if err != nil {
			return err
		}
	}
	if len(binary) > 0 {
		return errors.New("the body has more binary data than its inputs take")
	}
	for _, output := range in.Outputs {
		if err := r.addOutput(output.Name, output.Parameters.Classification != 0, output.Parameters.SharedMemoryRegion != ""); err != nil {
			return err
		}
	}
	r.timeout = in.Parameters.Timeout
	return nil
}

func writeAnswer(w http.ResponseWriter, model string, in jsonRequest, a answer, held *account) (err error) {
	out := jsonResponse{ModelName: model, ModelVersion: a.version, ID: in.ID}
	var binary [][]byte
	binaryBytes := 0
	for i, name := range a.names {
		t := a.outputs[name]
		output := jsonTensorOf(describe(name, t.DType(), t.Shape()))
		if in.wantsBinary(i) {
			output.Parameters = &tensorParameters{new(len(t.Bytes()))}
			binary, binaryBytes = append(binary, t.Bytes()), binaryBytes+len(t.Bytes())
		} else if output.Data, err = formatElements(t); err != nil {
			return fmt.Errorf("output %q: %w", name, err)
		}
		out.Outputs = append(out.Outputs, output)
	}
	text, err := json.Marshal(out)
	if err != nil {
		return err
	}
	held.force(len(text))
	w.Header().Set("Content-Length", strconv.Itoa(len(text)+binaryBytes))
	if w.Header().Set("Content-Type", "application/json"); binary != nil {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set(jsonLengthHeader, strconv.Itoa(len(text)))
	}
	for _, part := range append([][]byte{text}, binary...) {
		_, _ = w.Write(part) // it fails only if the client has gone
	}
	return nil
}
