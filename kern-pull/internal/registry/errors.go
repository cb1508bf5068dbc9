package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/containers/image/v5/docker"
	"github.com/docker/distribution/registry/api/errcode"
	v2 "github.com/docker/distribution/registry/api/v2"
)

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func hasCode(err error, code errcode.ErrorCode) bool {
	var found errcode.ErrorCoder // an error without a detail is a bare code, and no errcode.Error
	return errors.As(err, &found) && found.ErrorCode() == code
}

// transient reports whether asking again may help. containers/image itself waits out a 429.
func transient(err error) bool {
	if status, ok := errors.AsType[docker.UnexpectedHTTPStatusError](err); ok {
		return status.StatusCode >= http.StatusInternalServerError
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return !lookup.IsNotFound
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Op != "remote error" // a TLS alert
	}
	var reset http2StreamError
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, context.DeadlineExceeded) || errors.As(err, &reset)
}

// http2StreamError has the shape into which net/http converts its own unexported error.
type http2StreamError struct {
	StreamID, Code uint32
	Cause          error
}

func (http2StreamError) Error() string { return "stream reset" }

var (
	// ErrUnavailable matches the errors for an image that a registry lacks or will not show.
	ErrUnavailable = errors.New("unavailable")
	// ErrMissing matches only those for one that it lacks.
	ErrMissing = fmt.Errorf("missing%.0w", ErrUnavailable)
)

func unavailable(format string, args ...any) error {
	return fmt.Errorf("%s%.0w", fmt.Sprintf(format, args...), ErrUnavailable)
}

func refused(err error) bool {
	if status, ok := errors.AsType[docker.UnexpectedHTTPStatusError](err); ok {
		return status.StatusCode == http.StatusUnauthorized || status.StatusCode == http.StatusForbidden
	}
	return is[docker.ErrUnauthorizedForCredentials](err) || hasCode(err, errcode.ErrorCodeUnauthorized) || hasCode(err, errcode.ErrorCodeDenied)
}

// explain adds the fix to the errors that have a usual one.
func (c client) explain(err error) error {
	host := c.host
	switch {
	case err == nil:
		return nil
	case refused(err) && c.login.File == "":
		return unavailable("%s refuses access, or has no such repository; check the name, or add credentials with 'kern login %[1]s'", host)
	case refused(err) && c.writes:
		return fmt.Errorf("%s refuses the credentials from %s, or does not let them write to this repository; check the name, or run 'kern login %[1]s' again", host, c.login.File)
	case refused(err):
		return unavailable("%s refuses the credentials from %s, or has no such repository; check the name, or log in again", host, c.login.File)
	case !c.writes && (hasCode(err, v2.ErrorCodeManifestUnknown) || hasCode(err, v2.ErrorCodeNameUnknown)):
		return fmt.Errorf("%s has no such image; check the name and the tag%.0w", host, ErrMissing)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%s speaks plain HTTP, which kern allows only on loopback; give it a certificate, or tunnel it to localhost", host)
	case is[*tls.CertificateVerificationError](err):
		return fmt.Errorf("%w; if you trust it, put its authority's certificate in ~/.config/containers/certs.d/%s/ca.crt", err, host)
	case transient(err):
		return fmt.Errorf("%w; gave up after %d attempts, so check the network and that %s is up", err, attempts, host)
	}
	return err
}
