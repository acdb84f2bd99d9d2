package tensor

import (
	"errors"
	"fmt"
	"slices"
)

// Rows returns count elements of the first axis, from start on, in t's own memory. It panics unless t has them.
func (t *Tensor) Rows(start, count int) *Tensor {
	size := t.shape[1:].Size() * t.dtype.Size()
	return &Tensor{t.dtype, t.shape.With(0, count), slices.Clip(t.data)[start*size : (start+count)*size]}
}

// Append returns the rows of t and then those of others. Without others, that is t itself.
func (t *Tensor) Append(others ...*Tensor) (*Tensor, error) {
	if len(others) == 0 {
		return t, nil
	}
	if len(t.shape) == 0 {
		return nil, errors.New("scalars have no rows to join")
	}
	rows := t.shape[0]
	for _, other := range others {
		if other.dtype != t.dtype || !other.shape.Compatible(t.shape.With(0, Unknown)) {
			return nil, fmt.Errorf("the rows of %v and %v cannot be joined", t, other)
		}
		rows += other.shape[0]
	}
	out := New(t.dtype, t.shape.With(0, rows))
	at := copy(out.data, t.data)
	for _, other := range others {
		at += copy(out.data[at:], other.data)
	}
	return out, nil
}
