// Command load posts one request from many clients at once, each waiting for its answer before it
// posts again, and prints what came of it as JSON. Python is too slow to keep a GPU server busy.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"time"
)

// tally is what some clients saw.
type tally struct {
	latencies      []time.Duration
	refused, wrong int
}

func main() {
	address := flag.String("address", "", "the server's HOST:PORT")
	requestFile := flag.String("request", "", "a file with the whole HTTP request")
	wantFile := flag.String("want", "", "a file with the bytes that every answer must end in")
	clients := flag.Int("clients", 64, "the number of connections")
	duration := flag.Duration("duration", 3*time.Second, "for how long to post")
	flag.Parse()
	debug.SetGCPercent(2000) // with so small a heap, collections would pause the clients a hundred times a second
	request, want := read(*requestFile), read(*wantFile)

	var group sync.WaitGroup
	tallies, start := make([]tally, *clients), time.Now()
	for i := range tallies {
		group.Go(func() {
			if err := tallies[i].post(*address, request, want, start.Add(*duration)); err != nil {
				log.Fatal(err)
			}
		})
	}
	group.Wait()
	elapsed := time.Since(start)

	var all tally
	for _, t := range tallies {
		all = tally{append(all.latencies, t.latencies...), all.refused + t.refused, all.wrong + t.wrong}
	}
	if slices.Sort(all.latencies); len(all.latencies) == 0 {
		log.Fatal("every request was refused")
	}
	percentile := func(p int) float64 { return 1e3 * all.latencies[(len(all.latencies)-1)*p/100].Seconds() }
	err := json.NewEncoder(os.Stdout).Encode(map[string]any{
		"per_s": float64(len(all.latencies)) / elapsed.Seconds(), "p50_ms": percentile(50), "p99_ms": percentile(99),
		"refused": all.refused, "wrong": all.wrong,
	})
	if err != nil {
		log.Fatal(err)
	}
}

func read(path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	return data
}

// post writes the request as it is, so that the clients take as little as can be from the server's cores.
func (t *tally) post(address string, request, want []byte, end time.Time) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	answers, body := bufio.NewReaderSize(conn, 64<<10), new(bytes.Buffer)
	for began := time.Now(); began.Before(end); began = time.Now() {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		switch status, err := receive(answers, body); {
		case err != nil:
			return err
		case status == http.StatusServiceUnavailable:
			t.refused++
			time.Sleep(min(time.Second, time.Until(end))) // as its Retry-After asks
		case status != http.StatusOK:
			return fmt.Errorf("status %d: %s", status, body)
		case !bytes.HasSuffix(body.Bytes(), want):
			t.wrong++
			fallthrough
		default:
			t.latencies = append(t.latencies, time.Since(began))
		}
	}
	return nil
}

func receive(answers *bufio.Reader, body *bytes.Buffer) (status int, err error) {
	answer, err := http.ReadResponse(answers, nil)
	if err != nil {
		return 0, err
	}
	defer answer.Body.Close()
	body.Reset()
	_, err = body.ReadFrom(answer.Body)
	return answer.StatusCode, err
}
