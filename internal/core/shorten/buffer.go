package shorten

// Buffer keeps a text that is of no use in part. From the write that would take it past Limit bytes, it is Over, and
// every write fails with Refusal.
type Buffer struct {
	Limit   int
	Refusal error
	Kept    []byte
	Over    bool
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.Over = b.Over || len(b.Kept)+len(p) > b.Limit
	if b.Over {
		return 0, b.Refusal
	}
	b.Kept = append(b.Kept, p...)
	return len(p), nil
}
