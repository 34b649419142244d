package providers

// Capped is an io.Writer that keeps the first Limit bytes and drops the rest, so that a guest or
// helper that prints without end cannot exhaust memory.
type Capped struct {
	Limit     int
	Bytes     []byte
	Truncated bool
}

func (c *Capped) Write(p []byte) (int, error) {
	room := min(len(p), c.Limit-len(c.Bytes))
	c.Bytes = append(c.Bytes, p[:room]...)
	c.Truncated = c.Truncated || room < len(p)
	return len(p), nil
}

// Output collects a command's streams within MaxStream.
type Output struct{ Stdout, Stderr Capped }

// NewOutput returns an empty Output.
func NewOutput() *Output {
	return &Output{Stdout: Capped{Limit: MaxStream}, Stderr: Capped{Limit: MaxStream}}
}

// Result returns what was collected, with the exit code.
func (o *Output) Result(exitCode int) Result {
	return Result{
		ExitCode: exitCode, Stdout: o.Stdout.Bytes, Stderr: o.Stderr.Bytes,
		Truncated: o.Stdout.Truncated || o.Stderr.Truncated,
	}
}
