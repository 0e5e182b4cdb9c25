package provider

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	p "github.com/pulumi/pulumi-go-provider"
	pulumiprovider "github.com/pulumi/pulumi/sdk/v3/go/pulumi/provider"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/emptypb"
)

// maxMessage is the limit that Pulumi sets for its own servers.
const maxMessage = 400 << 20

// server serves the provider instances of one CLI command. They all share its port, and
// no request names its instance, but the CLI makes a connection for each.
type server struct {
	grpc        *grpc.Server
	newProvider func() p.Provider

	mu        sync.Mutex
	instances []*instance
	byPeer    map[string]*instance
}

func serve(listener net.Listener, newProvider func() p.Provider) *server {
	s := &server{
		grpc:        grpc.NewServer(grpc.MaxRecvMsgSize(maxMessage), grpc.WaitForHandlers(true)),
		newProvider: newProvider,
		byPeer:      map[string]*instance{},
	}
	service := grpc.ServiceDesc{ServiceName: rpc.ResourceProvider_ServiceDesc.ServiceName}
	for _, method := range rpc.ResourceProvider_ServiceDesc.Methods {
		service.Methods = append(service.Methods, grpc.MethodDesc{MethodName: method.MethodName, Handler: s.route(method)})
	}
	s.grpc.RegisterService(&service, nil)
	// Should serving fail, the CLI reports that it cannot reach the provider.
	go func() { _ = s.grpc.Serve(listener) }()
	return s
}

// stop cancels what a killed CLI left running, and waits for it.
func (s *server) stop() {
	s.grpc.Stop()
	for _, i := range s.instances {
		if i.engine != nil {
			_, _ = i.Cancel(context.Background(), &emptypb.Empty{})
			_ = i.engine.Close()
		}
	}
}

// route hands a method's requests to the instance that they are meant for.
func (s *server) route(method grpc.MethodDesc) grpc.MethodHandler {
	return func(_ any, ctx context.Context, decode func(any) error, next grpc.UnaryServerInterceptor) (_ any, err error) {
		// A panic would end a plugin. It must not end the program that carries us.
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("a bug in pulumi-virt, please report it: panic: %v\n%s", cause, debug.Stack())
			}
		}()
		from, _ := peer.FromContext(ctx)
		i, err := s.instanceFor(from.Addr.String(), method.MethodName == "Handshake")
		if err != nil {
			return nil, err
		}
		return method.Handler(i, ctx, decode, next)
	}
}

var errAmbiguous = errors.New("the Pulumi CLI reconnected to the embedded provider, as it does after 30 idle minutes, " +
	"and there is no telling which of the stack's provider instances it wants. Run the operation again")

func (s *server) instanceFor(address string, greets bool) (*instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if greets {
		s.byPeer[address] = &instance{provider: s.newProvider()}
		s.instances = append(s.instances, s.byPeer[address])
	}
	if s.byPeer[address] == nil {
		// A guess among several could create a VM on the wrong cluster.
		inUse := slices.DeleteFunc(slices.Clone(s.instances), func(i *instance) bool { return !i.inUse.Load() })
		if len(inUse) != 1 {
			return nil, errAmbiguous
		}
		s.byPeer[address] = inUse[0]
	}
	return s.byPeer[address], nil
}

// instance is one provider instance. It owns its connection to the engine, because
// the provider library would open one at Handshake and one at Attach, and close neither.
type instance struct {
	rpc.ResourceProviderServer
	provider p.Provider
	engine   *pulumiprovider.HostClient
	// inUse is set from Configure until Cancel.
	inUse atomic.Bool
}

func (i *instance) Handshake(ctx context.Context, req *rpc.ProviderHandshakeRequest) (_ *rpc.ProviderHandshakeResponse, err error) {
	i.engine, err = pulumiprovider.NewHostClient(req.GetEngineAddress())
	if err != nil {
		return nil, err
	}
	i.ResourceProviderServer, err = p.RawServer(Name, Version, i.provider)(i.engine)
	if err != nil {
		return nil, err
	}
	req.EngineAddress = ""
	return i.ResourceProviderServer.Handshake(ctx, req)
}

func (i *instance) Attach(context.Context, *rpc.PluginAttach) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (i *instance) Configure(ctx context.Context, req *rpc.ConfigureRequest) (*rpc.ConfigureResponse, error) {
	i.inUse.Store(true)
	return i.ResourceProviderServer.Configure(ctx, req)
}

func (i *instance) Cancel(ctx context.Context, req *emptypb.Empty) (*emptypb.Empty, error) {
	i.inUse.Store(false)
	return i.ResourceProviderServer.Cancel(ctx, req)
}
