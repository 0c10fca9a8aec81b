package node

import (
	"maps"
	"slices"

	"github.com/asynkron/protoactor-go/cluster"
	"github.com/asynkron/protoactor-go/remote"
)

// topology is where the membership actor publishes the member list: Proto.Actor's MemberList on a
// cluster, or a stand-in on a local node. Only that actor calls it, so calls never overlap.
type topology interface {
	// address returns the address under which a member is listed, and changes nothing. Only one
	// member can have an address, so the caller removes the earlier of two that get the same one.
	address(Member) string
	// update replaces the list with addressOf, which maps each member's id to its address and leaves
	// out this node. It cannot fail. When it returns, the connections to members that left have been
	// told to close, and TopologyChanged is in the subscribers' mailboxes. The caller goes on
	// changing the map, so update must not keep it.
	update(addressOf map[string]string)
}

func (n *Node) announce(change TopologyChanged, members int) {
	n.log.Debug().Strs("joined", change.Joined).Strs("left", change.Left).Int("members", members).Msg("ClusterTopology")
	n.broadcast(change)
}

// clusterTopology publishes to the cluster's MemberList, and announces the events that come of it.
type clusterTopology struct {
	node *Node
	self *cluster.Member
	// drivers is nil except on an executor.
	drivers *Drivers
}

func newClusterTopology(n *Node, drivers *Drivers) *clusterTopology {
	t := &clusterTopology{node: n, self: clusterMember(n.system.ID, n.Address()), drivers: drivers}
	n.system.EventStream.Subscribe(func(event any) {
		if changed, ok := event.(*cluster.ClusterTopology); ok {
			n.announce(TopologyChanged{Joined: ids(changed.Joined), Left: ids(changed.Left)}, len(changed.Members))
		}
	})
	t.publish(nil)
	return t
}

func (t *clusterTopology) address(member Member) string {
	if t.drivers != nil {
		return driverRoute // the same for each driver, so that a new one replaces the last
	}
	return member.Address
}

func (t *clusterTopology) update(addressOf map[string]string) {
	if t.drivers != nil && len(addressOf) == 0 {
		// The driver was given up, so do not trust the connection to it either.
		t.node.system.EventStream.Publish(&remote.EndpointTerminatedEvent{Address: driverRoute})
	}
	t.publish(addressOf)
}

func (t *clusterTopology) publish(addressOf map[string]string) {
	members := append(make(cluster.Members, 0, len(addressOf)+1), t.self)
	for id, address := range addressOf {
		if t.drivers != nil {
			address = t.drivers.Addresses()[0]
		}
		members = append(members, clusterMember(id, address))
	}
	t.node.cluster.MemberList.UpdateClusterTopology(members)
	// Proto.Actor blocks each id that leaves, for good, and copies that list on every change. Nothing
	// else reads it, as gossip is off and the guard answers handshakes, so empty it.
	*t.node.cluster.Remote.BlockList() = *remote.NewBlockList()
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

// localTopology stands in for the member list on a node that has no cluster.
type localTopology struct {
	node *Node
	last map[string]string
}

func (*localTopology) address(member Member) string { return member.Address }

func (t *localTopology) update(addressOf map[string]string) {
	change := TopologyChanged{Joined: missingFrom(t.last, addressOf), Left: missingFrom(addressOf, t.last)}
	t.last = maps.Clone(addressOf)
	t.node.announce(change, len(addressOf))
}

func missingFrom(list, candidates map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(candidates)), func(id string) bool {
		_, listed := list[id]
		return listed
	})
}
