package builder

import (
	"cmp"
	_ "crypto/sha512" // go-digest uses it only if it is linked
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
)

func isURL(name string) bool {
	return strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://")
}

func isGit(name string) bool {
	address, _, _ := strings.Cut(name, "#")
	address, _, _ = strings.Cut(address, "?")
	return isURL(name) && strings.HasSuffix(address, ".git") ||
		strings.HasPrefix(name, "git@") || strings.HasPrefix(name, "git://") || strings.HasPrefix(name, "ssh://")
}

// redacted is a source without the password of its URL.
func redacted(name string) string {
	if address, err := url.Parse(name); err == nil && isURL(name) {
		return address.Redacted()
	}
	return name
}

func (j *copying) checkChecksum() error {
	if j.checksum == "" {
		return nil
	} else if len(j.SourcePaths) != 1 || !isURL(j.SourcePaths[0]) {
		return errors.New("--checksum needs one source, which is a URL")
	} else if digest.Digest(j.checksum).Validate() != nil {
		return fmt.Errorf("--checksum=%s: write sha256: and 64 hex digits in lower case", j.checksum)
	}
	return nil
}

var client = sync.OnceValue(func() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	// A .gz file must arrive as it is, whatever its server calls it.
	transport.DisableCompression, transport.ResponseHeaderTimeout = true, 2*time.Minute
	return &http.Client{Transport: transport}
})

// download fetches a URL, unless it has done so, and returns the digest of what it has just fetched.
func (j *copying) download(name string, output io.Writer) (sum string, err error) {
	if _, done := j.downloads[name]; done {
		return "", nil
	}
	request, err := http.NewRequestWithContext(j.ctx, http.MethodGet, name, nil)
	if err != nil {
		return "", errors.New("the URL is not valid")
	}
	j.authorize(request)
	fmt.Fprintln(output, "downloading", redacted(name))
	response, err := client().Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %s", redacted(name), response.Status)
	}
	hash := digest.Digest(cmp.Or(j.checksum, "sha256:")).Algorithm().Digester()
	match, err := j.makeFile(path.Base(path.Join("/", request.URL.Path)), 0o600, func(file *os.File) error {
		if _, err := io.Copy(io.MultiWriter(file, hash.Hash()), response.Body); err != nil {
			return fmt.Errorf("downloading %s: %w", redacted(name), err)
		}
		modified, _ := http.ParseTime(response.Header.Get("Last-Modified")) // a zero time changes nothing
		return os.Chtimes(file.Name(), modified, modified)
	})
	if sum = hash.Digest().String(); err == nil && j.checksum != "" && sum != j.checksum {
		err = fmt.Errorf("%s has the checksum %s, not %s", redacted(name), sum, j.checksum)
	}
	j.downloads[name] = match
	return sum, err
}

// authorize uses the secrets that are named for the request's host. A redirect to another domain does not get them.
func (b *Builder) authorize(request *http.Request) {
	host := request.URL.Hostname()
	if header, given := b.Secrets["HTTP_AUTH_HEADER_"+host]; given {
		request.Header.Set("Authorization", strings.TrimSpace(header))
	} else if token, given := b.Secrets["HTTP_AUTH_TOKEN_"+host]; given {
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	}
}
