//! Reads that many targets, or many rounds, have in common.

use std::{
    any::{Any, TypeId},
    rc::Rc,
};

use super::{Reader, Source};
use crate::{
    api::Selector,
    cluster::{
        CachedReads, Freshness, Interner, Kind, Location, Query, ReadError, Resource, Scope, Slim, slim::decode_slim,
    },
};

impl Reader {
    /// From now on, each kind that is followed is listed once for this namespace, or for all if it is empty.
    pub fn survey(&self, namespace: &str) {
        self.shared.surveyed.replace(Some(namespace.to_owned()));
    }

    pub fn cached_reads(&self) -> Option<&CachedReads> {
        self.cached_reads.as_ref()
    }

    /// Of the oldest thing that it has read.
    pub fn freshness(&self) -> Freshness {
        self.cached_reads().map_or(Freshness::Relisted, CachedReads::freshness)
    }

    /// Reads something once for all the targets that this reader serves, also if they ask at the same time.
    pub async fn shared<T: 'static>(
        &self,
        key: &str,
        read: impl Future<Output = Result<T, ReadError>>,
    ) -> Result<Rc<T>, ReadError> {
        let key = (TypeId::of::<T>(), self.cluster.to_string(), key.to_owned());
        let cell = self.shared.memo.borrow_mut().entry(key).or_default().clone();
        let read = async || match read.await {
            Err(error) if error.is_passing() => Err(error),
            answer => Ok(answer.map(|value| Rc::new(value) as Rc<dyn Any>)),
        };
        let value = cell.get_or_try_init(read).await?.clone()?;
        value.downcast().map_err(|_| ReadError::Malformed("a shared read has another type".to_owned()))
    }

    /// Our rights at home may not allow a watch of this kind. Those in a workload cluster do.
    pub async fn get_cached_if_remote<T: Resource>(&self, namespace: &str, name: &str) -> Result<Option<T>, ReadError> {
        match self.location {
            Location::Target => self.get(namespace, name).await,
            Location::Workload => self.get_cached(namespace, name).await,
        }
    }

    /// A `get` of something that the next round will want again.
    pub async fn get_cached<T: Resource>(&self, namespace: &str, name: &str) -> Result<Option<T>, ReadError> {
        self.get_json_cached(T::KIND, namespace, name).await?.map(|json| self.view(&json)).transpose()
    }

    pub(super) async fn get_json_cached(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<String>, ReadError> {
        match self.cached_reads() {
            Some(cached_reads) => cached_reads.get(kind, namespace, name).await,
            None => self.get_json(kind, namespace, name).await,
        }
    }

    /// A list that other targets or the next round will want again. Sorted by namespace and name.
    pub async fn list_cached<T: Slim>(&self, query: Query) -> Result<Vec<Rc<T>>, ReadError> {
        match self.cached_reads() {
            Some(cached_reads) => cached_reads.list(&query, None).await,
            None => self.pick_from_survey(&query).await,
        }
    }

    /// The same, for a short list of which nothing may be dropped.
    pub async fn list_cached_whole<T: Resource>(&self, query: Query) -> Result<Vec<T>, ReadError> {
        let Some(cached_reads) = self.cached_reads() else { return self.list(query).await };
        let mut views = Vec::new();
        cached_reads.list_whole(T::KIND, &query, &mut |json| views.push(self.view(json))).await?;
        views.into_iter().collect()
    }

    /// The same, for one of many targets in a namespace whose objects all match `common`.
    pub async fn list_cached_among<T: Slim>(&self, query: Query, common: Selector) -> Result<Vec<Rc<T>>, ReadError> {
        match self.cached_reads() {
            Some(cached_reads) => {
                cached_reads.list(&query, Some(Query::within(&query.namespace).labelled(common))).await
            }
            None => self.pick_from_survey(&query).await,
        }
    }

    /// Asks the API server, whatever is known already.
    pub async fn list_afresh<T: Slim>(&self, query: &Query) -> Result<Vec<Rc<T>>, ReadError> {
        let mut list = SlimList::default();
        self.scan(T::KIND, query, &mut |json| list.push(json)).await?;
        Ok(self.recorded(list.sorted()?))
    }

    async fn pick_from_survey<T: Slim>(&self, query: &Query) -> Result<Vec<Rc<T>>, ReadError> {
        let surveyed = self.shared.surveyed.borrow().clone().filter(|_| self.location == Location::Target);
        let wide = match surveyed {
            Some(_) if T::KIND.scope == Scope::Cluster => query.widened_to(""),
            Some(namespace) if namespace.is_empty() || namespace == query.namespace => query.widened_to(&namespace),
            _ => return self.list_afresh(query).await,
        };
        let Source::Live(server) = &self.source else { return self.list_afresh(query).await };
        let key = wide.to_string();
        let all = self.shared(&key, async {
            let mut list = SlimList::<T>::default();
            server.list(T::KIND, &wide, &mut |json| list.push(json)).await?;
            list.sorted()
        });
        // The narrow list may be allowed, and may lack the one object that cannot be read.
        let Ok(all) = all.await else { return self.list_afresh(query).await };
        let first = all.partition_point(|view| view.meta().namespace < query.namespace);
        let is_within = |view: &&Rc<T>| query.namespace.is_empty() || view.meta().namespace == query.namespace;
        let within = all.iter().skip(first).take_while(is_within);
        let is_selected = query.filter();
        Ok(self.recorded(within.filter(|view| is_selected(view)).cloned().collect()))
    }

    /// Scans a kind, and spares a survey the list that it would make of it later.
    pub async fn scan_and_keep<T: Slim>(&self, query: &Query, each: &mut dyn FnMut(&str)) -> Result<(), ReadError> {
        let mut list = SlimList::<T>::default();
        let mut both = |json: &str| {
            list.push(json);
            each(json);
        };
        self.scan(T::KIND, query, &mut both).await?;
        // One that cannot be read is met again by whoever needs it.
        let _ = self.shared(&query.to_string(), async { list.sorted() }).await;
        Ok(())
    }

    fn recorded<T: Slim>(&self, views: Vec<Rc<T>>) -> Vec<Rc<T>> {
        if let Some(recorder) = &self.shared.recorder {
            views.iter().for_each(|view| recorder.object(&self.cluster, view.as_ref()));
        }
        views
    }
}

struct SlimList<T> {
    interner: Interner,
    views: Vec<Rc<T>>,
    error: Option<ReadError>,
}

impl<T> Default for SlimList<T> {
    fn default() -> Self {
        Self { interner: Interner::default(), views: Vec::new(), error: None }
    }
}

impl<T: Slim> SlimList<T> {
    fn push(&mut self, json: &str) {
        match decode_slim(json, &mut self.interner) {
            Ok(view) => self.views.push(Rc::new(view)),
            Err(error) => self.error = self.error.take().or(Some(error)),
        }
    }

    fn sorted(mut self) -> Result<Vec<Rc<T>>, ReadError> {
        self.views.sort_by(|a, b| (&a.meta().namespace, a.name()).cmp(&(&b.meta().namespace, b.name())));
        self.error.map_or(Ok(self.views), Err)
    }
}
