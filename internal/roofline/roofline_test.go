package roofline

import (
	"testing"
	"time"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/exec"
	"github.com/octane/octane/internal/tensor"
)

// The A100's data sheet gives 19.5 TFLOPS in float32, 312 in float16, 624 TOPS in INT8, and 1,555 GB/s.
func TestFloorsFollowTheDataSheet(t *testing.T) {
	a100 := OfGPU(driver.Properties{Capability: 80, Multiprocessors: 108, ClockHz: 1410e6, Bandwidth: 1555e9})
	for _, oneSecond := range []exec.Layer{
		{Precision: tensor.Float32, MultiplyAdds: 19.5e12 / 2},
		{Precision: tensor.Float16, MultiplyAdds: 312e12 / 2},
		{Precision: tensor.Uint8, MultiplyAdds: 624e12 / 2, Bytes: 1e9},
		{Precision: tensor.Int8, MultiplyAdds: 1e9, Bytes: 1555e9},
	} {
		if got := a100.Floor(oneSecond); got.Round(10*time.Millisecond) != time.Second {
			t.Errorf("%+v takes %v", oneSecond, got)
		}
	}
}
