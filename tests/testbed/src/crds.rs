//! The CRDs of upstream projects: minimal ones, or the real ones from the folder in `UNSNAG_UPSTREAM_CRDS`.

use std::{env, fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{Api, api::plural, condition, items, path_of, text, until};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[derive(Clone, Copy)]
pub struct Crd<'a> {
    pub group: &'a str,
    /// The only one that is served, since no conversion webhook runs.
    pub version: &'a str,
    pub kind: &'a str,
    pub scope: &'a str,
    /// The real one's file within the folder, if the folder has one. `{}` stands for `<group>_<plural>`.
    pub file: Option<&'a str>,
}

impl Crd<'_> {
    fn definition(&self) -> Value {
        let (group, plural) = (self.group, plural(self.kind));
        if let Some((folder, file)) = env::var_os("UNSNAG_UPSTREAM_CRDS").zip(self.file) {
            let path = PathBuf::from(folder).join(file.replace("{}", &format!("{group}_{plural}")));
            let yaml = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            let mut real: Value = serde_saphyr::from_str(&yaml).expect("a CRD");
            let version = items(&real["spec"]["versions"]).find(|it| it["name"] == self.version).cloned();
            real["spec"]["versions"] = json!([version.expect("that version")]);
            real["spec"]["versions"][0]["storage"] = true.into();
            real.as_object_mut().expect("an object").remove("status");
            return real;
        }
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": self.scope,
                "names": {"kind": self.kind, "plural": plural},
                "versions": [{"name": self.version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
            },
        })
    }
}

/// Those that are there already are left as they are.
pub fn install(api: &Api, crds: &[Crd]) {
    let path = |crd: &Crd| format!("{DEFINITIONS}/{}.{}", plural(crd.kind), crd.group);
    let absent: Vec<_> = crds.iter().filter(|crd| api.get(&path(crd)).is_null()).collect();
    absent.iter().for_each(|crd| drop(api.create(crd.definition())));
    for crd in absent {
        until("a CRD to be established", || condition(&api.get(&path(crd)), "Established")["status"] == "True");
    }
}

pub fn delete_objects(api: &Api) {
    for crd in api.list(DEFINITIONS) {
        let spec = &crd["spec"];
        let [group, version, plural] =
            [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]].map(text);
        api.list(&format!("/apis/{group}/{version}/{plural}")).iter().for_each(|object| api.delete(&path_of(object)));
    }
}
