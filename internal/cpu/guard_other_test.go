//go:build !unix

package cpu

import (
	"testing"

	"github.com/octane/octane/internal/tensor"
)

func guarded(_ *testing.T, x *tensor.Tensor) *tensor.Tensor { return x }
