//! What PyTorch's dialect of the Chrome trace calls a session's work, ranges and calls.

use crate::model::*;
use serde_json::{Value, json};

fn copy_name(kind: CopyKind, pageable: Option<bool>) -> String {
    use CopyKind::*;
    let route = match kind {
        HostToDevice => "HtoD",
        DeviceToHost => "DtoH",
        DeviceToDevice => "DtoD",
        HostToHost => "HtoH",
        Peer => "PtoP",
        UnifiedToDevice => "Unified HtoD",
        UnifiedToHost => "Unified DtoH",
        UnifiedPeer => "Unified DtoD",
        Unknown => "(unknown direction)",
    };
    let memory = pageable.map_or("", |pageable| if pageable { " (Pageable)" } else { " (Pinned)" });
    format!("Memcpy {route}{memory}")
}

fn describe_message(message: &Message, args: &mut Value) {
    args["Collective name"] = json!(message.operation);
    args["In msg nelems"] = json!(message.bytes);
    args["dtype"] = json!(message.bytes.map(|_| "Byte"));
    if let Some(group) = &message.group {
        args["Process Group Name"] = json!(group.name);
        args["Process Group Description"] = json!(group.description);
        args["Process Group Ranks"] = json!(group.ranks);
        args["Group size"] = json!(group.size);
    }
}

/// A variant's category, name and arguments, with `args` left open.
pub fn describe_work(layer: &Layer, variant: &Variant) -> String {
    let (category, name, mut args) = match variant.activity {
        Activity::Kernel { kernel, shape } => {
            let shared =
                shape.static_shared_bytes.or(shape.dynamic_shared_bytes).map(|_| shape.shared_bytes());
            let args = json!({
                "short name": layer.kernels[kernel].short, "grid": shape.grid, "block": shape.block,
                "registers per thread": shape.registers, "shared memory": shared,
            });
            ("kernel", layer.kernels[kernel].name.clone(), args)
        }
        Activity::Copy { kind, pageable, bytes } => {
            ("gpu_memcpy", copy_name(kind, pageable), json!({"bytes": bytes}))
        }
        Activity::Memset { bytes } => ("gpu_memset", "Memset".to_owned(), json!({"bytes": bytes})),
        Activity::Graph => ("gpu_graph", "CUDA graph".to_owned(), json!({})),
    };
    if let Some(message) = &variant.message {
        describe_message(message, &mut args);
    }
    if !variant.scope.is_empty() {
        args["scope"] = variant.scope.iter().map(|label| layer.labels[*label].name.as_str()).collect();
    }
    let known = args.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let args: String = known.map(|(key, value)| format!(r#""{key}":{value},"#)).collect();
    format!(r#""cat":"{category}","name":{},"args":{{{args}"#, Value::from(name))
}

pub fn describe_range(label: &Label) -> String {
    let (category, prefix) = match label.kind {
        RangeKind::Region => ("user_annotation", ""),
        RangeKind::Operator => ("cpu_op", ""),
        RangeKind::Module => ("python_function", "nn.Module: "),
        RangeKind::Frame | RangeKind::Backward => ("python_function", ""),
    };
    let values = if label.kind == RangeKind::Operator { &label.detail } else { &None };
    let inputs = [("Input Dims", &label.shapes), ("Input type", &label.types), ("Concrete Inputs", values)]
        .into_iter()
        .filter_map(|(key, text)| {
            let text = text.as_deref()?;
            Some(match serde_json::from_str::<Vec<Value>>(text) {
                Ok(_) => format!(r#""{key}":{text}"#),
                Err(_) => format!(r#""{key}":{}"#, Value::from(text)),
            })
        });
    let name = Value::from(format!("{prefix}{}", label.name));
    let args = inputs.collect::<Vec<_>>().join(",");
    format!(r#""cat":"{category}","name":{name},"args":{{{args}}}"#)
}

/// A session keeps what kind of call it was, not its name, so the usual one of that kind stands in.
pub fn call_name(kind: HostCallKind) -> &'static str {
    match kind {
        HostCallKind::DeviceSync => "cudaDeviceSynchronize",
        HostCallKind::StreamSync => "cudaStreamSynchronize",
        HostCallKind::EventSync => "cudaEventSynchronize",
        HostCallKind::BlockingCopy => "cudaMemcpy",
        HostCallKind::Alloc => "cudaMalloc",
        HostCallKind::Free => "cudaFree",
        HostCallKind::Load => "cuModuleLoad",
    }
}
