// Command calls prints the least microseconds that a run from host memory takes in Go. run.py compares C and Python with it.
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	"github.com/octane/octane"
)

const rounds, calls = 50, 200

func main() {
	if err := measure(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func measure(path string) error {
	ctx := context.Background()
	engine, err := octane.Load(ctx, path, octane.Options{})
	if err != nil {
		return err
	}
	runner, err := engine.NewContext()
	if err != nil {
		return err
	}
	input, err := octane.Zeros(octane.Float32, engine.Inputs()[0].Shape)
	inputs, outputs, least := []*octane.Tensor{input}, []*octane.Tensor{nil}, time.Duration(math.MaxInt64)
	for range rounds {
		start := time.Now()
		for i := 0; i < calls && err == nil; i++ {
			err = runner.Run(ctx, inputs, outputs)
		}
		least = min(least, time.Since(start))
	}
	if err == nil {
		fmt.Println(least.Seconds() * 1e6 / calls)
	}
	return err
}
