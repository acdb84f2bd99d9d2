package serve

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/atomicfile"
	onnx "github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func oneNode(op string, inputs []string, dtype octane.DType, shape octane.Shape) *onnx.Graph {
	return &onnx.Graph{
		Nodes:  []*onnx.Node{{OpType: op, Inputs: inputs, Outputs: []string{"y"}}},
		Inputs: []*onnx.ValueInfo{onnx.ValueInfoOf("x", dtype, shape)}, Outputs: []*onnx.ValueInfo{{Name: "y"}},
	}
}

// lookup gives base + x for x from 0 to 9, and fails for any larger x.
func lookup(base int) *onnx.Graph {
	g := oneNode("Gather", []string{"table", "x"}, octane.Int64, octane.Shape{octane.Unknown})
	table := make([]int, 10)
	for i := range table {
		table[i] = base + i
	}
	g.Initializers = []*onnx.Tensor{onnx.TensorOf("table", tensor.OfInts(table...))}
	return g
}

func echo(dtype octane.DType) *onnx.Graph {
	return oneNode("Identity", []string{"x"}, dtype, octane.Shape{octane.Unknown, octane.Unknown})
}

// fixture is a server on a loopback port of its own.
type fixture struct {
	*server
	t      *testing.T
	folder string
	url    string
	client *http.Client
	grpc   *http.Client
	stop   func() error
}

func newFixture(t *testing.T, options Options, models map[string]*onnx.Graph) *fixture {
	t.Helper()
	options.Log, options.Engine = slog.New(slog.DiscardHandler), octane.Options{Threads: 1, Effort: octane.EffortNone}
	f := &fixture{t: t, folder: t.TempDir(), client: &http.Client{Transport: &http.Transport{}}}
	h2c := &http.Transport{Protocols: new(http.Protocols)}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	f.server, f.grpc = must(newServer(f.folder, options)), &http.Client{Transport: h2c}
	for version, g := range models {
		f.publish(version, g)
	}
	return f
}

func (f *fixture) publish(version string, g *onnx.Graph) {
	f.write(version+"/model.onnx", onnx.Marshal(&onnx.Model{IRVersion: 10, Graph: g, Opsets: []*onnx.Opset{{Version: 17}}}))
}

func (f *fixture) write(name string, data []byte) {
	path := filepath.Join(f.folder, name)
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = atomicfile.Write(path, func(w io.Writer) error { return binary.Write(w, binary.LittleEndian, data) })
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) start() *fixture {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	f.url = "http://" + listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- f.serve(ctx, []net.Listener{listener}) }()
	f.stop = sync.OnceValue(func() error {
		f.client.CloseIdleConnections()
		f.grpc.CloseIdleConnections()
		cancel()
		return <-ended
	})
	f.t.Cleanup(func() {
		if err := f.stop(); err != nil || f.held.used.Load() != 0 {
			f.t.Errorf("the server ended with %v, holding %d bytes", err, f.held.used.Load())
		}
	})
	f.await("the server to be ready", func() bool { return f.ready.Load() || len(ended) > 0 })
	return f
}

// gate gives each model one worker, which reports each run's rows and then waits to be let through.
func (f *fixture) gate() (runs <-chan int, open func()) {
	started, opened, load := make(chan int, 100), make(chan struct{}), f.models.open
	f.models.open = func(ctx context.Context, at location) (*model, error) {
		m := must(load(ctx, at))
		m.queue.close()
		m.workers.Wait()
		m.queue = newQueue(m.queue.limit, m.queue.maxRows, m.queue.maxDelay, m.metrics)
		m.workers.Go(func() {
			m.queue.work(func(ctx context.Context, parts ...part) (octane.Tensors, error) {
				rows := 0
				for _, p := range parts {
					rows += p.rows
				}
				started <- rows
				<-opened
				return plainRun(m.engines[0])(ctx, parts...)
			})
		})
		return m, nil
	}
	open = sync.OnceFunc(func() { close(opened) })
	context.AfterFunc(f.t.Context(), open)
	return started, open
}

func (f *fixture) await(what string, happened func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatal("waited in vain for ", what)
		}
	}
}

func (f *fixture) awaitQueued(count int) {
	f.t.Helper()
	want := fmt.Sprintf("octane_queued_requests{model=\"m\",version=\"1\"} %d\n", count)
	f.await(want, func() bool { return strings.Contains(f.call(f.t.Context(), "/metrics", ""), want) })
}

// call posts a body, or gets if that is empty. It returns the status and the answer as one text.
func (f *fixture) call(ctx context.Context, path, body string, headers ...string) string {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	r := must(http.NewRequestWithContext(ctx, method, f.url+path, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	response, err := f.client.Do(r)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", string(must(io.ReadAll(response.Body))))
}

const inferPath = "/v2/models/m/infer"

func ask(x ...int) string {
	return fmt.Sprintf(`{"inputs":[{"name":"x","datatype":"INT64","shape":[%d],"data":%s}]}`, len(x), strings.ReplaceAll(fmt.Sprint(x), " ", ","))
}

// later sends a request to model m in the background.
func (f *fixture) later(body string) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- f.call(f.t.Context(), inferPath, body) }()
	return answer
}

func expect(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in %.300q", part, got)
		}
	}
}

func callGRPC[Out, In any](f *fixture, method string, in *In) (*Out, error) {
	response, err := connect.NewClient[In, Out](f.grpc, f.url+grpcService+method, connect.WithGRPC()).CallUnary(f.t.Context(), connect.NewRequest(in))
	if err != nil {
		return nil, err
	}
	return response.Msg, nil
}
