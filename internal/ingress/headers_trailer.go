package ingress

import (
	"io"
	"net/http"
)

// withoutTrailer returns the request to handle in place of r. Nothing reads a trailer, and its
// 4 KiB of text can be a thousand fields, so it is dropped before the connection next waits.
func (c *meteredConn) withoutTrailer(r *http.Request) *http.Request {
	if len(r.TransferEncoding) == 0 {
		return r
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.chunked, r.Trailer = r, nil
	handled := *r // net/http goes by the type of its own request's body.
	handled.Body = chunkedBody{r.Body, c}
	return &handled
}

func (c *meteredConn) dropTrailer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.chunked != nil {
		c.chunked.Trailer = nil
	}
}

// Write may follow the end of a body that the handler left for net/http to skip.
func (c *meteredConn) Write(data []byte) (int, error) {
	c.dropTrailer()
	return c.Conn.Write(data)
}

type chunkedBody struct {
	io.ReadCloser
	conn *meteredConn
}

func (b chunkedBody) Read(into []byte) (int, error) {
	defer b.conn.dropTrailer()
	return b.ReadCloser.Read(into)
}
