package team

// relax tells the processor that the caller is spinning.
func relax()
