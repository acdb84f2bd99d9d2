package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/octane/octane"
	onnx "github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/serve/internal/pb"
)

// queueUp occupies the gated worker, and then queues the requests in order.
func queueUp(f *fixture, runs <-chan int, bodies ...string) (answers []<-chan string) {
	f.t.Helper()
	answers = append(answers, f.later(bodies[0]))
	<-runs
	for i, body := range bodies[1:] {
		answers = append(answers, f.later(body))
		f.awaitQueued(i + 1)
	}
	return answers
}

func TestWaitingRequestsRunTogether(t *testing.T) {
	f := newFixture(t, Options{MaxBatch: 4}, map[string]*onnx.Graph{"m/1": lookup(100)})
	runs, open := f.gate()
	answers := queueUp(f.start(), runs, ask(0), ask(1, 2), ask(3, 4, 5), ask(6), ask(7))
	open()
	for i, want := range []string{"[100]", "[101,102]", "[103,104,105]", "[106]", "[107]"} {
		expect(t, <-answers[i], `"data":`+want)
	}
	if first, second := <-runs, <-runs; first != 4 || second != 3 || len(runs) > 0 {
		t.Errorf("the runs had %d and %d rows, and %d more followed", first, second, len(runs))
	}
}

func TestABadIndexFailsAlone(t *testing.T) {
	f := newFixture(t, Options{}, map[string]*onnx.Graph{"m/1": lookup(100)})
	runs, open := f.gate()
	answers := queueUp(f.start(), runs, ask(0), ask(1), ask(99), ask(2))
	open()
	for i, want := range []string{"[100]", "[101]", "index 99", "[102]"} {
		expect(t, <-answers[i], want)
	}
}

func TestRowsThatMixAreNotBatched(t *testing.T) {
	running := oneNode("CumSum", []string{"x", "axis"}, octane.Int64, octane.Shape{octane.Unknown})
	running.Initializers = []*onnx.Tensor{onnx.TensorOf("axis", must(octane.Zeros(octane.Int64, nil)))}
	f := newFixture(t, Options{}, map[string]*onnx.Graph{"m/1": running})
	runs, open := f.gate()
	answers := queueUp(f.start(), runs, ask(1), ask(10, 20), ask(5))
	open()
	for i, want := range []string{"[1]", "[10,30]", "[5]"} {
		expect(t, <-answers[i], `"data":`+want)
	}
}

func TestDelayIsBoundedAndShapesStayApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, start := newQueue(9, 3, time.Second, newMetrics(new(budget)).of("m", "1")), time.Now()
		defer q.close()
		var runs []string
		go q.work(func(_ context.Context, parts ...part) (octane.Tensors, error) {
			shape := parts[0].Tensors["x"].Shape().With(0, len(parts))
			runs = append(runs, fmt.Sprint(shape, " at ", time.Since(start)))
			return octane.Tensors{"y": must(octane.Zeros(octane.Int8, shape))}, nil
		})
		var callers sync.WaitGroup
		for _, width := range []int{5, 6, 5, 6, 6} {
			callers.Go(func() {
				must(q.run(t.Context(), request{inputs: octane.Tensors{"x": must(octane.Zeros(octane.Int8, octane.Shape{1, width}))}}))
			})
			time.Sleep(100 * time.Millisecond)
		}
		callers.Wait()
		expect(t, fmt.Sprint(runs), "[2x5 at 1s 3x6 at 1s]")
	})
}

func TestOverloadIsRefusedAndPasses(t *testing.T) {
	f := newFixture(t, Options{MaxQueue: 3}, map[string]*onnx.Graph{"m/1": lookup(100)})
	runs, open := f.gate()
	answers := queueUp(f.start(), runs, ask(1), ask(1), ask(1), ask(1))
	for range 30 {
		expect(t, <-f.later(ask(2)+strings.Repeat(" ", 1<<19)), "503", "queue is full")
	}
	_, err := callGRPC[pb.InferResponse](f, "ModelInfer", &pb.InferRequest{ModelName: "m"})
	expect(t, fmt.Sprint(err), "unavailable")
	open()
	for _, answer := range answers {
		expect(t, <-answer, "[101]")
	}
	expect(t, <-f.later(ask(2)), "[102]")
}

func TestHeldMemoryIsBounded(t *testing.T) {
	f := newFixture(t, Options{MaxRequestBytes: 4 << 20, MaxHeldBytes: 5 << 20}, map[string]*onnx.Graph{"m/1": lookup(100)})
	runs, open := f.gate()
	large := ask(1) + strings.Repeat(" ", 3<<20)
	answers := queueUp(f.start(), runs, large)
	expect(t, <-f.later(large), "503", "memory")
	_, err := callGRPC[pb.InferResponse](f, "ModelInfer", &pb.InferRequest{ModelName: "m", RawInputs: [][]byte{[]byte(large)}})
	expect(t, fmt.Sprint(err), "unavailable", "memory")
	open()
	expect(t, <-answers[0], "[101]")
	f.await("the memory to be free", func() bool { return f.held.used.Load() == 0 })
	expect(t, <-f.later(large), "[101]")
}

func TestLateAndAbandonedRequestsNeverRun(t *testing.T) {
	f := newFixture(t, Options{}, map[string]*onnx.Graph{"m/1": lookup(100)})
	runs, open := f.gate()
	answers := queueUp(f.start(), runs, ask(1), ask(2))
	expect(t, <-f.later(strings.Replace(ask(3), "{", `{"parameters":{"timeout":1000},`, 1)), "504")

	ctx, abandon := context.WithCancel(t.Context())
	go f.call(ctx, inferPath, ask(4))
	f.awaitQueued(2)
	abandon()
	f.awaitQueued(1)

	stalled := must(net.Dial("tcp", strings.TrimPrefix(f.url, "http://")))
	defer stalled.Close()
	fmt.Fprintf(stalled, "POST %s HTTP/1.1\r\nHost: m\r\nContent-Length: %d\r\n\r\n{", inferPath, DefaultMaxRequestBytes)

	open()
	expect(t, <-answers[0], "[101]")
	expect(t, <-answers[1], "[102]")
	if rows, held := <-runs, f.held.used.Load(); rows != 1 || held > 2<<20 {
		t.Errorf("a run had %d rows, and %d bytes are held", rows, held)
	}
}

func TestShutdownFinishesAcceptedRequests(t *testing.T) {
	f := newFixture(t, Options{}, map[string]*onnx.Graph{"m/1": lookup(100)})
	runs, open := f.gate()
	answers := queueUp(f.start(), runs, ask(0), ask(1), ask(2))
	go f.stop() //nolint:errcheck // the fixture's clean-up checks the result
	f.await("the port to close", func() bool { return strings.Contains(f.call(t.Context(), "/v2", ""), "refused") })
	open()
	for i, answer := range answers {
		expect(t, <-answer, fmt.Sprintf("[%d]", 100+i))
	}
}

func TestNewVersionsDropNoRequest(t *testing.T) {
	f := newFixture(t, Options{Poll: time.Millisecond}, map[string]*onnx.Graph{"m/1": lookup(100)}).start()
	var done atomic.Bool
	var clients sync.WaitGroup
	defer clients.Wait()
	defer done.Store(true)
	for range 3 {
		clients.Go(func() {
			for !done.Load() {
				expect(t, f.call(t.Context(), inferPath, ask(7)), "200 ", "07]")
			}
		})
	}
	awaitAnswer := func(path, body, want string) {
		f.await(want, func() bool { return strings.Contains(f.call(t.Context(), path, body), want) })
	}
	f.publish("m/2", lookup(200))
	awaitAnswer(inferPath, ask(7), "[207]")

	f.write("m/3/model.onnx", []byte("half a file"))
	if err := errors.Join(os.RemoveAll(filepath.Join(f.folder, "m/1")), os.RemoveAll(filepath.Join(f.folder, "m/2"))); err != nil {
		t.Fatal(err)
	}
	f.publish("later/1", lookup(0)) // once this is loaded, the changes above have been seen
	awaitAnswer("/v2/models/later/ready", "", "200")
	expect(t, f.call(t.Context(), inferPath, ask(7)), "[207]")

	f.publish("m/3", lookup(300))
	awaitAnswer("/v2/models/m", "", `"versions":["3"]`)
	expect(t, f.call(t.Context(), inferPath, ask(7)), "[307]")
}

func TestAFaultedDeviceFailsLiveness(t *testing.T) {
	f := newFixture(t, Options{}, map[string]*onnx.Graph{"m/1": lookup(100)})
	var faulted atomic.Bool
	f.faults = append(f.faults, func() error { return map[bool]error{true: errors.New("illegal address")}[faulted.Load()] })
	expect(t, f.start().call(t.Context(), "/v2/health/live", ""), "200")
	faulted.Store(true)
	expect(t, f.call(t.Context(), "/v2/health/live", ""), "400")
	expect(t, f.call(t.Context(), "/v2/health/ready", ""), "400")
	expect(t, f.call(t.Context(), inferPath, ask(99)), "500")
}

func TestABadRepositoryStopsTheStart(t *testing.T) {
	for file, want := range map[string]string{"m/model.onnx": "NAME/VERSION", "m/1/model.engine": "m/1/model.engine"} {
		f := newFixture(t, Options{}, nil)
		f.write(file, []byte("nonsense"))
		expect(t, fmt.Sprint(Serve(t.Context(), f.folder, f.Options, must(net.Listen("tcp", "127.0.0.1:0")))), want)
	}
}
