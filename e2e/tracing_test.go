package e2e_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// spanCollector keeps a line for each span, and all the text that came with them.
type spanCollector struct {
	collector.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans []string
	text  string
}

func (c *spanCollector) Export(
	_ context.Context, request *collector.ExportTraceServiceRequest,
) (*collector.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text += request.String()
	for _, resource := range request.GetResourceSpans() {
		for _, span := range resource.GetScopeSpans()[0].GetSpans() {
			c.spans = append(c.spans, fmt.Sprint(span.GetName(), " ", hex.EncodeToString(span.GetTraceId()), "-",
				hex.EncodeToString(span.GetParentSpanId())))
		}
	}
	return &collector.ExportTraceServiceResponse{}, nil
}

func (c *spanCollector) listen(t *testing.T, protocol string) (endpoint string) {
	t.Helper()
	if protocol == "grpc" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		h.Must(t, err)
		server := grpc.NewServer()
		collector.RegisterTraceServiceServer(server, c)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return "http://" + listener.Addr().String()
	}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request collector.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err == nil && proto.Unmarshal(body, &request) == nil {
			_, _ = c.Export(r.Context(), &request)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestSpansJoinTheCallersTraceAcrossTheQueue(t *testing.T) {
	t.Parallel()
	const caller = "0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331"
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		w := h.NewWorld(t)
		var spans spanCollector
		shop := w.Receiver("shop", lab.ReceiverConfig{Handler: lab.Status(500)})
		settings := []string{
			"OTEL_EXPORTER_OTLP_ENDPOINT=" + spans.listen(t, protocol), "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol,
			"OTEL_SERVICE_NAME=egress",
		}
		s := w.Serve(settings...)
		s.CreateEndpoint(shop.URL("/HIDDEN?HIDDEN"))
		s.Header.Set("Traceparent", "00-"+caller+"-01")
		s.Send(shop.URL("/HIDDEN")).Want(502)
		id := s.Publish(`"data":"HIDDEN"`).Deliveries[0].ID
		s.AwaitDelivery(id, wire.Retrying, 1)
		s.Stop()
		s = w.Serve(settings...)
		s.Post("/v1/deliveries/"+id+"/redeliver", "").Want(202)
		s.AwaitDelivery(id, wire.Retrying, 2)
		s.Stop()

		spans.mu.Lock()
		joined := slices.DeleteFunc(slices.Clone(spans.spans), func(span string) bool {
			return !strings.HasSuffix(span, caller)
		})
		if want := []string{
			"postern send " + caller, "postern delivery " + caller, "postern delivery " + caller,
		}; !slices.Equal(joined, want) ||
			len(spans.spans) < 12 || !strings.Contains(spans.text, "egress") || !strings.Contains(spans.text, id) ||
			strings.Contains(spans.text, "HIDDEN") {
			t.Errorf("%s: %q\n%s", protocol, spans.spans, spans.text)
		}
		spans.mu.Unlock()
		for _, got := range shop.Requests() {
			if strings.Contains(fmt.Sprint(got.Header), caller[:32]) {
				t.Errorf("the trace reached the receiver: %v", got.Header)
			}
		}
	}
}
