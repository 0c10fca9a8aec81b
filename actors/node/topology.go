package node

import (
	"maps"
	"slices"

	"github.com/asynkron/protoactor-go/cluster"
	"github.com/asynkron/protoactor-go/remote"
)

// view is where the membership actor publishes the member list.
type view interface {
	// address is the address under which a member is listed. It holds one member at a time.
	address(Member) string
	// update replaces the list, and returns once the change has been announced.
	update(addressOf map[string]string)
}

func (n *Node) announce(change TopologyChanged, members int) {
	n.log.Debug().Strs("joined", change.Joined).Strs("left", change.Left).Int("members", members).Msg("ClusterTopology")
	n.broadcast(change)
}

// clusterView publishes to the cluster's MemberList, and announces the events that come of it.
type clusterView struct {
	node *Node
	self *cluster.Member
	seed string // the driver's address, on an executor
}

func newClusterView(n *Node, seed string) *clusterView {
	v := &clusterView{node: n, self: clusterMember(n.system.ID, n.Address()), seed: seed}
	n.system.EventStream.Subscribe(func(event any) {
		if topology, ok := event.(*cluster.ClusterTopology); ok {
			n.announce(TopologyChanged{Joined: ids(topology.Joined), Left: ids(topology.Left)}, len(topology.Members))
		}
	})
	v.publish(nil)
	return v
}

func (v *clusterView) address(member Member) string {
	if v.seed != "" {
		return v.seed
	}
	return member.Address
}

func (v *clusterView) update(addressOf map[string]string) {
	if v.seed != "" && len(addressOf) == 0 {
		// The driver was given up, so do not trust the connection to it either.
		v.node.system.EventStream.Publish(&remote.EndpointTerminatedEvent{Address: driverRoute})
	}
	v.publish(addressOf)
}

func (v *clusterView) publish(addressOf map[string]string) {
	members := append(make(cluster.Members, 0, len(addressOf)+1), v.self)
	for id, address := range addressOf {
		members = append(members, clusterMember(id, address))
	}
	v.node.cluster.MemberList.UpdateClusterTopology(members)
	// Proto.Actor blocks each id that leaves, for good, and copies that list on every change. Nothing
	// else reads it, as gossip is off and the guard answers handshakes, so empty it.
	*v.node.cluster.Remote.BlockList() = *remote.NewBlockList()
}

// clusterMember lists no kinds, which would make each join rebuild a hash ring.
func clusterMember(id, address string) *cluster.Member {
	parsed, _ := parseAddress("member", address) // nothing is connected to a malformed address
	return &cluster.Member{Id: id, Host: parsed.libraryHost(), Port: int32(parsed.port)}
}

func ids(members []*cluster.Member) []string {
	var result []string
	for _, member := range members {
		result = append(result, member.Id)
	}
	return result
}

// localView stands in for the member list on a node that has no cluster.
type localView struct {
	node *Node
	last map[string]string
}

func (*localView) address(member Member) string { return member.Address }

func (v *localView) update(addressOf map[string]string) {
	change := TopologyChanged{Joined: missingFrom(v.last, addressOf), Left: missingFrom(addressOf, v.last)}
	v.last = maps.Clone(addressOf)
	v.node.announce(change, len(addressOf))
}

func missingFrom(list, candidates map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(candidates)), func(id string) bool {
		_, listed := list[id]
		return listed
	})
}
