package cpu

import (
	"fmt"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/backend/backendtest"
	"github.com/octane/octane/internal/cpu/simd"
)

func newCompiler(t testing.TB, set *simd.Set, threads int) *compiler {
	t.Helper()
	c, err := Device().NewCompiler(backend.Options{Threads: threads})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	c.(*compiler).set = set
	return c.(*compiler)
}

// check runs cases on every instruction set, divided for one thread and for many.
func check(t *testing.T, cases []backendtest.Case) {
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			problem := c.Build(t)
			for _, set := range sets() {
				for _, threads := range []int{1, 7} {
					t.Run(fmt.Sprint(set.Name, " on ", threads), func(t *testing.T) {
						problem.Check(t, newCompiler(t, set, threads))
					})
				}
			}
		})
	}
}

func TestBackendSuite(t *testing.T) { check(t, backendtest.Cases()) }
