package main

// bundle is several vectors that go through the same steps side by side, so that
// one's latency hides behind the others. Other operands serve all of them.
type bundle []vector

// across applies emit to each member of the bundles among args, or once if there are none.
func across(args []vector, emit func(args []vector) vector) vector {
	var results bundle
	for _, arg := range args {
		if members, ok := arg.(bundle); ok {
			results = make(bundle, len(members))
		}
	}
	if results == nil {
		return emit(args)
	}
	for i := range results {
		own := make([]vector, len(args))
		for j, arg := range args {
			if own[j] = arg; isBundle(arg) {
				own[j] = arg.(bundle)[i]
			}
		}
		results[i] = emit(own)
	}
	return results
}

func isBundle(v vector) bool {
	_, ok := v.(bundle)
	return ok
}

func (b *builder) Apply(op operation, args ...vector) vector {
	return across(args, func(args []vector) vector { return b.machine.Apply(op, args...) })
}

func (b *builder) Shift(op operation, v vector, bits int) vector {
	return across([]vector{v}, func(args []vector) vector { return b.machine.Shift(op, args[0], bits) })
}

// merge combines a bundle's members into one vector.
func (b *builder) merge(op operation, v vector) vector {
	members, ok := v.(bundle)
	switch {
	case !ok:
		return v
	case len(members) == 1:
		return members[0]
	}
	half := len(members) / 2
	return b.Apply(op, b.merge(op, members[:half]), b.merge(op, members[half:]))
}
