// Package simd holds the CPU's microkernels, one Set for each instruction set.
// Kernels check nothing: their callers answer for every address. Go cannot
// preempt assembly, so each call is given no more work than fits a cache.
package simd

//go:generate go run -C gen .

import (
	"fmt"
	"maps"
	"strings"
	"sync"
)

// Set is the kernels of one instruction set.
type Set struct {
	Name string
	// Lanes is the number of 32-bit words in a vector.
	Lanes int
	// TileWidth is the most vectors that a Product has in a row.
	TileWidth int
	// Codes is the form that multiplies 8-bit codes fastest.
	Codes Form
	// SignedQuads says that Quads takes int8 data rather than uint8.
	SignedQuads bool
	// Masks says that a Product may end within its last vector.
	Masks bool
	// Narrow, unless nil, is a set with shorter vectors.
	Narrow *Set
	kernels
}

type kernels struct {
	products   map[tile]func(*Product)
	blocks     map[string]func(*Block)
	transforms map[string]func(*Transform)
	lines      map[string]func(*Line)
	// Tiles is empty without AMX.
	Tiles map[TileShape]func(*TileProduct)
}

// extend returns a copy of s in which more products replace or join its own.
func (s Set) extend(name string, codes Form, more kernels) *Set {
	s.Name, s.Codes, s.Tiles, s.products = name, codes, more.Tiles, maps.Clone(s.products)
	maps.Copy(s.products, more.products)
	return &s
}

// Available lists the sets that this processor runs, the fastest first.
var Available = sync.OnceValue(func() []*Set { return append(native(), portable()) })

// Choose returns the set with the given name, or the fastest if that is empty.
func Choose(name string) (*Set, error) {
	var names []string
	for _, set := range Available() {
		if name == "" || name == set.Name {
			return set, nil
		}
		names = append(names, set.Name)
	}
	return nil, fmt.Errorf("this CPU has no %q kernels; choose from %s", name, strings.Join(names, ", "))
}
