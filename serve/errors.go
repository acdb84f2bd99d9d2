package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"connectrpc.com/connect"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/panics"
)

// coded is an error with the gRPC code that reports it.
type coded struct {
	error
	code connect.Code
}

func failure(code connect.Code, format string, args ...any) error {
	return coded{fmt.Errorf(format, args...), code}
}

func invalid(format string, args ...any) error {
	return failure(connect.CodeInvalidArgument, format, args...)
}

// classify takes an error of no known kind for the request's fault, as the engine's are: a wrong shape, say, or a bad index.
func classify(err error) coded {
	var known coded
	switch {
	case errors.As(err, &known):
		return known
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return coded{errors.New("the request's time ran out"), connect.CodeDeadlineExceeded}
	case errors.Is(err, context.Canceled):
		return coded{err, connect.CodeCanceled}
	case errors.As(err, new(*octane.OutOfMemoryError)):
		return coded{err, connect.CodeResourceExhausted}
	case errors.As(err, new(*panics.Error)):
		return coded{err, connect.CodeInternal}
	}
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return coded{fmt.Errorf("the request is larger than the limit of %d bytes", large.Limit), connect.CodeResourceExhausted}
	}
	return coded{err, connect.CodeInvalidArgument}
}

func (c coded) grpc() error { return connect.NewError(c.code, c) }

var statuses = map[connect.Code]int{
	connect.CodeInvalidArgument:   http.StatusBadRequest,
	connect.CodeCanceled:          http.StatusRequestTimeout,
	connect.CodeUnauthenticated:   http.StatusUnauthorized,
	connect.CodeNotFound:          http.StatusNotFound,
	connect.CodeResourceExhausted: http.StatusRequestEntityTooLarge,
	connect.CodeUnimplemented:     http.StatusNotImplemented,
	connect.CodeUnavailable:       http.StatusServiceUnavailable,
	connect.CodeDeadlineExceeded:  http.StatusGatewayTimeout,
}

var grpcErrors = connect.NewErrorWriter()

// writeFailure answers in the request's own protocol.
func writeFailure(w http.ResponseWriter, r *http.Request, err error) {
	c := classify(err)
	if strings.HasPrefix(r.URL.Path, grpcService) {
		_ = grpcErrors.Write(w, r, c.grpc()) // it fails only if the client has gone
		return
	}
	if c.code == connect.CodeUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, cmp.Or(statuses[c.code], http.StatusInternalServerError), map[string]string{"error": c.Error()})
}
