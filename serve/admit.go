package serve

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"connectrpc.com/connect"
)

// budget counts the bytes that all requests hold.
type budget struct {
	limit int64
	used  atomic.Int64
}

var errNoMemory = failure(connect.CodeUnavailable, "the server holds as many requests as it has memory for; try again later")

// account is one request's part of the budget.
type account struct {
	budget *budget
	bytes  int64
	credit int // charged for parts of the body that have yet to arrive
}

type accountKey struct{}

func accountOf(ctx context.Context) *account { return ctx.Value(accountKey{}).(*account) }

// charge refuses bytes that would overdraw the budget.
func (a *account) charge(bytes int) error {
	if a.force(bytes) > a.budget.limit && bytes > 0 {
		a.force(-bytes)
		return errNoMemory
	}
	return nil
}

// prepay charges for room that the body will fill.
func (a *account) prepay(bytes int) error {
	a.credit = bytes
	return a.charge(bytes)
}

// force is for memory that is in use already, such as an answer's.
func (a *account) force(bytes int) int64 {
	a.bytes += int64(bytes)
	return a.budget.used.Add(int64(bytes))
}

// meteredBody charges for a body as it arrives, so that a client that stalls holds only what it has sent.
type meteredBody struct {
	io.ReadCloser
	account *account
}

func (b meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	paid := min(n, b.account.credit)
	b.account.credit -= paid
	if b.account.charge(n-paid) != nil {
		return 0, classify(errNoMemory).grpc()
	}
	return n, err
}

// discard reads the rest for nothing, as many clients read no answer until they have sent everything.
func (b meteredBody) discard() { _, _ = io.Copy(io.Discard, b.ReadCloser) }

// admit applies the token and the limits on size, memory and time, which HTTP and gRPC share.
func (s *server) admit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.authorizes(r.Header.Get("Authorization")) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeFailure(w, r, failure(connect.CodeUnauthenticated, "the request needs the server's bearer token"))
			return
		}
		if r.ContentLength > s.MaxRequestBytes {
			writeFailure(w, r, &http.MaxBytesError{Limit: s.MaxRequestBytes})
			return
		}
		a := &account{budget: &s.held}
		defer func() { s.held.used.Add(-a.bytes) }()
		ctx, cancel := context.WithTimeout(context.WithValue(r.Context(), accountKey{}, a), s.Timeout)
		defer cancel()
		r = r.WithContext(ctx)
		r.Body = meteredBody{http.MaxBytesReader(w, r.Body, s.MaxRequestBytes), a}
		next.ServeHTTP(w, r)
	})
}

func (s *server) authorizes(header string) bool {
	if s.Token == "" {
		return true
	}
	scheme, token, _ := strings.Cut(header, " ")
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(s.Token))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
