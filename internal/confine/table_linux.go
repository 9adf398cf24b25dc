package confine

import (
	"errors"
	"fmt"
	"os"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
)

// bufferBytes has room for the largest plan, and for the kernel's echo of it.
const bufferBytes = 4 << 20

// Install replaces the table's rules in one transaction.
func Install(plan Plan) error {
	return transact(func(conn *nftables.Conn, table *nftables.Table) {
		// The chains stay. If they were made anew, a packet could pass the new
		// one just before the change and the old one just after it.
		conn.FlushTable(table)
		output := conn.AddChain(&nftables.Chain{
			Table: table, Name: "output", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookOutput,
			// After connection tracking, and before a mesh's NAT turns every destination into loopback.
			Priority: nftables.ChainPriorityMangle, Policy: new(nftables.ChainPolicyAccept),
		})
		confined := conn.AddChain(&nftables.Chain{Table: table, Name: "confined"})
		for _, rule := range sortingRules(plan, confined.Name) {
			conn.AddRule(&nftables.Rule{Table: table, Chain: output, Exprs: rule})
		}
		for _, rule := range confiningRules(plan) {
			conn.AddRule(&nftables.Rule{Table: table, Chain: confined, Exprs: rule})
		}
	})
}

// Remove deletes the table, if there is one.
func Remove() error { return transact((*nftables.Conn).DelTable) }

// transact makes all of a change or none. The table exists when it begins.
func transact(change func(*nftables.Conn, *nftables.Table)) error {
	conn, err := nftables.New(nftables.WithSockOptions(func(socket *netlink.Conn) error {
		return errors.Join(socket.SetReadBuffer(bufferBytes), socket.SetWriteBuffer(bufferBytes))
	}))
	if err != nil {
		return err
	}
	change(conn, conn.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: Table}))
	switch err := conn.Flush(); {
	case errors.Is(err, os.ErrPermission):
		return errors.New("confine needs the capability CAP_NET_ADMIN, and changed nothing; " +
			"run it as root, and in a container add NET_ADMIN")
	case err != nil:
		return fmt.Errorf("changing the table inet %s, which needs a kernel with nftables and connection tracking: %w",
			Table, err)
	}
	return nil
}
