//! One allocation by each method, and a pool's whole plan, from a thousand pods to a hundred thousand.

use std::hint::black_box;
use std::time::Duration;

use plimsoll::engine::tenancy::{Member, Pool, Reach, Settings};
use plimsoll::policy::tenancy::divvy::{Bought, Method, apportion, ladders};
use plimsoll::policy::tenancy::{Amounts, Reading, Shares};
use plimsoll::report::table;
use plimsoll::units::{Millicores, Timestamp};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::median;

const SIZES: [usize; 3] = [1000, 10_000, 100_000];
const NOW: Timestamp = Timestamp(0);

/// A tenant whose pods want about twice what it has.
fn pool(pods: usize, random: &mut ChaCha8Rng) -> Pool {
    let settings = Settings { method: Method::Plimsoll, is_enforced: true, stale_after: Duration::MAX };
    let mut pool = Pool::new(settings, Amounts([400, 500, 1 << 30, 1 << 30].map(|each| each * pods as u64)));
    for uid in (0..pods).map(|number| format!("{number:036}")) {
        let (shares, ceiling) = (Shares(500 << random.random_range(0..3)), Some(Millicores(8000)));
        let (least, limit) = (Amounts([50, 50, 0, 0]), Some(Millicores(500)));
        pool.set_member(&uid, Member { shares, least, ceiling, limit, is_placed: true, ..Member::default() });
        let usage = 3000.0 * random.random::<f32>().powi(3);
        pool.observe(&uid, Reading { usage, is_throttled: random.random_bool(0.2) }, NOW);
    }
    pool
}

pub fn measure() -> String {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut pools = SIZES.map(|pods| pool(pods, &mut random));
    let mut row = |name: String, work: &dyn Fn(&mut Pool) -> Duration| {
        let [small, middle, large] = pools.each_mut().map(work).map(|time| 1e3 * time.as_secs_f64());
        let growth = format!("{:.1}x", large / middle);
        [name, format!("{small:.2} ms"), format!("{middle:.2} ms"), format!("{large:.2} ms"), growth]
    };
    let methods = [Method::Plimsoll, Method::Bpx, Method::ShareBpx, Method::BasicBpx, Method::Idd, Method::Static];
    let mut rows = Vec::from(methods.map(|method| {
        row(format!("{method:?}"), &|pool| {
            let (claims, bought) = (pool.claims(&pool.reaches(|_| Reach::ANY), NOW), Bought::of(pool.budget));
            median(21, || _ = black_box(apportion(bought.limit, &ladders(method, bought, black_box(&claims)))))
        })
    }));
    rows.push(row("a whole plan".to_owned(), &|pool| {
        let reaches = pool.reaches(|_| Reach::ANY);
        median(21, || pool.plan(&reaches, NOW, |_| ()))
    }));
    table(["ALLOCATION", "1,000 PODS", "10,000", "100,000", "LAST TENFOLD"], rows)
}
