package provider

import (
	"context"
	"net"
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// testServer serves providers whose Create answers with the site that they were configured for.
type testServer struct {
	*server
	t       *testing.T
	address string
	hanging chan struct{}
}

func newTestServer(t *testing.T) testServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := testServer{t: t, address: listener.Addr().String(), hanging: make(chan struct{})}
	s.server = serve(listener, func() p.Provider {
		var site string
		return p.Provider{
			Configure: func(_ context.Context, req p.ConfigureRequest) error {
				site = req.Args.Get("site").AsString()
				return nil
			},
			Cancel: func(context.Context) error { return nil },
			Create: func(ctx context.Context, _ p.CreateRequest) (p.CreateResponse, error) {
				switch site {
				case "panics":
					panic("oops")
				case "hangs":
					s.hanging <- struct{}{}
					<-ctx.Done()
					close(s.hanging)
				}
				return p.CreateResponse{ID: site}, nil
			},
		}
	})
	t.Cleanup(s.stop)
	return s
}

func (s testServer) connect() rpc.ResourceProviderClient {
	conn, err := grpc.NewClient(s.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	return rpc.NewResourceProviderClient(conn)
}

func (s testServer) configured(site string) rpc.ResourceProviderClient {
	client := s.connect()
	_, err := client.Handshake(s.t.Context(), &rpc.ProviderHandshakeRequest{EngineAddress: s.address})
	require.NoError(s.t, err)
	args := &structpb.Struct{Fields: map[string]*structpb.Value{"site": structpb.NewStringValue(site)}}
	_, err = client.Configure(s.t.Context(), &rpc.ConfigureRequest{Args: args})
	require.NoError(s.t, err)
	return client
}

func (s testServer) create(client rpc.ResourceProviderClient) string {
	resp, err := client.Create(s.t.Context(), &rpc.CreateRequest{Urn: "urn:pulumi:s::p::virt:index:Thing::t"})
	if err != nil {
		return err.Error()
	}
	return resp.GetId()
}

func TestEachConnectionHasItsOwnConfiguration(t *testing.T) {
	s := newTestServer(t)
	east, west := s.configured("east"), s.configured("west")
	assert.Equal(t, "east", s.create(east))
	assert.Equal(t, "west", s.create(west))
}

func TestAReconnectingCLIGetsItsInstanceBackButNeverAGuess(t *testing.T) {
	s := newTestServer(t)
	east := s.configured("east")
	assert.Equal(t, "east", s.create(s.connect()))

	s.configured("west")
	assert.Contains(t, s.create(s.connect()), "Run the operation again")

	_, err := east.Cancel(t.Context(), &emptypb.Empty{})
	require.NoError(t, err)
	assert.Equal(t, "west", s.create(s.connect()))
}

func TestAPanicFailsOnlyItsRequest(t *testing.T) {
	s := newTestServer(t)
	assert.Contains(t, s.create(s.configured("panics")), "panic: oops")
	assert.Equal(t, "east", s.create(s.configured("east")))
}

func TestNoRequestOutlivesItsCommand(t *testing.T) {
	s := newTestServer(t)
	client := s.configured("hangs")
	go s.create(client)
	<-s.hanging
	s.stop()
	select {
	case <-s.hanging:
	default:
		assert.Fail(t, "Create is still running")
	}
}

func TestTheWorkspaceEnvironmentBeatsTheProcess(t *testing.T) {
	for _, name := range []string{"VIRT_KEPT", "VIRT_SET", "VIRT_BLANKED"} {
		t.Setenv(name, "process")
	}
	getenv := overProcessEnv([]string{"VIRT_SET=first", "VIRT_KEPT_NOT=x", "VIRT_SET=a=b", "VIRT_BLANKED="})
	assert.Equal(t, []string{"process", "a=b", ""}, []string{getenv("VIRT_KEPT"), getenv("VIRT_SET"), getenv("VIRT_BLANKED")})
}
