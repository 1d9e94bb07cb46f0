# Builds the run `r` in the current directory, for the page's tests and for docs/page.png.
git init -q
mkdir -p src docs web
cat > src/orders.rs <<'END'
use crate::{Error, Store, model::Order};

/// Lists a customer's orders, newest first.
pub fn list(store: &Store, customer: u64) -> Result<Vec<Order>, Error> {
    let mut orders = store.orders_of(customer)?;
    orders.sort_by_key(|order| order.placed_at);
    orders.reverse();
    Ok(orders)
}

/// Finds one order.
pub fn find(store: &Store, id: &str) -> Result<Order, Error> {
    let id = id.parse().map_err(|_| Error::BadRequest("bad id"))?;
    store.order(id)?.ok_or(Error::NotFound)
}
END
echo 'CREATE TABLE orders (id BIGINT PRIMARY KEY, customer BIGINT, placed_at TIMESTAMP);' > schema.sql
printf '# Orders\n\n`GET /orders` returns every order.\n' > docs/api.md
echo 'export const load = () => fetch("/orders");' > web/orders.ts
git add -A
git commit -qm 'Add the shop'

packages=$PWD/.scratch/work-packages/r
worktrees=$PWD.worktrees/r
on() { work-package "$2" --run r --goal "$1" "${@:3}" > /dev/null; }
create() {
    printf '# %s\n\nCustomers with **many** orders wait too long.\n\n## Acceptance\n\n- A page holds at most `100` orders.\n' "$2" > ~/brief.md
    on "$1" create --brief ~/brief.md "${@:3}"
}
judge() { cat > ~/verdict.md; on "$1" verdict --file ~/verdict.md; }

create schema 'Index orders by customer' --path schema.sql --worker worker-1
echo 'CREATE INDEX by_customer ON orders (customer, placed_at);' >> "$worktrees/schema/schema.sql"
on schema review
judge schema <<< $'Reviewer: reviewer-1\nSPEC: PASS\nQUALITY: PASS'
on schema record --status verified --verification 'The query plan uses the index.'
on schema land

create orders 'Paginate the order list' --path src --after schema --worker worker-2 --verify 'grep -n Page src/orders.rs'
create styles 'Style the page controls' --path web/pager.css --worker worker-3
create client 'Load orders as the user scrolls' --path web/orders.ts --after orders --after styles
create manual 'Describe the cursor' --path docs/guide.md --after orders

edit() { sed "${@:2}" "$1" > ~/edited; cat ~/edited > "$1"; }
code=$worktrees/orders/src/orders.rs
edit "$code" -e 's/model::Order/model::{Order, Page}/' -e "s/a customer's orders/one page of a customer's orders/" \
    -e 's/customer: u64) -> Result<Vec<Order>/customer: u64, page: Page) -> Result<Vec<Order>/' \
    -e 's/let mut orders = store.orders_of(customer)?/let orders = store.orders_of(customer, page.after, page.size)?/' \
    -e '/sort_by_key/d' -e '/reverse/d'
printf '# Report\n\n## What changed\n\n`list` takes a page, and the store sorts.\n' > "$packages/orders/report.md"
on orders review
judge orders <<'END'
Reviewer: reviewer-1
SPEC: FAIL
QUALITY: PASS
Confidence: 9

## Findings
- BLOCKER src/orders.rs:5 The size comes from the request, and the brief caps it at 100.
- MINOR The report names no test.
END

on orders scope --add docs/api.md --reason 'The cap belongs in the reference.'
edit "$code" -e 's/page.size)/page.size.min(100))/'
edit "$worktrees/orders/docs/api.md" -e 's/every order/at most 100 orders, and a `cursor`/'
on orders review
on orders verify
judge orders <<'END'
Reviewer: reviewer-1
SPEC: PASS
QUALITY: FAIL
Confidence: 8

## Findings
- IMPORTANT src/orders.rs:5 A size of 0 returns an empty page with the same cursor, so a client loops.
END
