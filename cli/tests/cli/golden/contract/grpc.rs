//! What protobuf descriptors promise. Names and files count as numbers do, since generated code
//! and JSON go by them.

use prost::Message;
use prost_types::field_descriptor_proto::Label;
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorSet};

use super::Contract;

pub(super) fn decode(descriptors: &[u8]) -> FileDescriptorSet {
    FileDescriptorSet::decode(descriptors).unwrap()
}

pub(super) fn contract(descriptors: &FileDescriptorSet) -> Contract {
    let mut contract = Contract::default();
    for file in &descriptors.file {
        let package = file.package();
        for message in &file.message_type {
            contract.offer(format!("{package}.{} is in {}", message.name(), file.name()));
            read_message(&mut contract, package, message);
        }
        file.enum_type.iter().for_each(|values| read_enum(&mut contract, package, values));
        for service in &file.service {
            for rpc in &service.method {
                let stream = |is_stream| if is_stream { "stream " } else { "" };
                let input = format!("{}{}", stream(rpc.client_streaming()), rpc.input_type());
                let output = format!("{}{}", stream(rpc.server_streaming()), rpc.output_type());
                let name = format!("{package}.{}.{}", service.name(), rpc.name());
                contract.offer(format!("{name}({input}) returns ({output})"));
            }
        }
    }
    contract
}

fn read_message(contract: &mut Contract, scope: &str, message: &DescriptorProto) {
    let name = format!("{scope}.{}", message.name());
    contract.offer(&name);
    for field in &message.field {
        let label = match (field.label(), field.oneof_index) {
            (Label::Repeated, _) => "repeated ".into(),
            _ if field.proto3_optional() => "optional ".into(),
            (_, Some(at)) => format!("oneof {} ", message.oneof_decl[at as usize].name()),
            _ => String::new(),
        };
        let kind = field.type_name.as_deref().unwrap_or(field.r#type().as_str_name());
        contract.offer(format!("{name}: {label}{kind} {} = {}", field.name(), field.number()));
        if field.label() == Label::Required {
            contract.demand(&name, &format!("requires {}", field.name()));
        }
    }
    message.nested_type.iter().for_each(|nested| read_message(contract, &name, nested));
    message.enum_type.iter().for_each(|values| read_enum(contract, &name, values));
}

fn read_enum(contract: &mut Contract, scope: &str, values: &EnumDescriptorProto) {
    for value in &values.value {
        contract.offer(format!("{scope}.{}: {} = {}", values.name(), value.name(), value.number()));
    }
}

mod examples {
    use prost_types::field_descriptor_proto::Type;
    use prost_types::{FieldDescriptorProto, FileDescriptorProto, MethodDescriptorProto};

    use super::*;
    use crate::golden::kit::Release;

    type Change = fn(&mut FileDescriptorProto);

    /// The contract of 0.1.0, after a change to its `feed.proto`.
    fn after(change: Change) -> Contract {
        let path = Release::named("0.1.0").path("contract/descriptors.bin");
        let mut all = decode(&std::fs::read(path).unwrap());
        change(all.file.iter_mut().find(|file| file.name().ends_with("feed.proto")).unwrap());
        contract(&all)
    }

    fn tally(file: &mut FileDescriptorProto) -> &mut DescriptorProto {
        file.message_type.iter_mut().find(|message| message.name() == "Tally").unwrap()
    }

    fn slug(file: &mut FileDescriptorProto) -> &mut FieldDescriptorProto {
        &mut tally(file).field[1]
    }

    fn describe(file: &mut FileDescriptorProto) -> &mut MethodDescriptorProto {
        &mut file.service[0].method[0]
    }

    fn add_field(file: &mut FileDescriptorProto, label: Label) {
        let (name, number, label) = (Some("more".into()), Some(99), Some(label.into()));
        let field = FieldDescriptorProto { name, number, label, ..slug(file).clone() };
        tally(file).field.push(field);
    }

    #[test]
    fn each_kind_of_break_is_named() {
        let field = "gone: atalho.v1.Tally: TYPE_STRING slug = 2";
        let value = "gone: atalho.v1.Visit: VISIT_BOT = 4";
        let rpc = "gone: atalho.v1.Feed.Describe(.atalho.v1.DescribeRequest) returns (.atalho.v1.Catalog)";
        let breaks: &[(Change, &str)] = &[
            (|file| drop(tally(file).field.remove(1)), field),
            (|file| slug(file).name = Some("path".into()), field),
            (|file| slug(file).number = Some(99), field),
            (|file| slug(file).set_type(Type::Bytes), field),
            (|file| slug(file).set_label(Label::Repeated), field),
            (|file| slug(file).proto3_optional = Some(true), field),
            (|file| add_field(file, Label::Required), "new: atalho.v1.Tally requires more"),
            (|file| tally(file).name = Some("Count".into()), "gone: atalho.v1.Tally"),
            (|file| file.package = Some("atalho.v2".into()), "gone: atalho.v1.Tally"),
            (
                |file| file.name = Some("other.proto".into()),
                "gone: atalho.v1.Tally is in atalho/v1/feed.proto",
            ),
            (
                |file| file.message_type[0].nested_type[0].field[0].set_type(Type::Uint64),
                "gone: atalho.v1.DescribeRequest.CursorEntry: TYPE_FIXED64 key = 1",
            ),
            (|file| drop(file.enum_type[0].value.remove(4)), value),
            (|file| file.enum_type[0].value[4].number = Some(99), value),
            (|file| drop(file.service[0].method.remove(0)), rpc),
            (|file| describe(file).server_streaming = Some(true), rpc),
            (|file| describe(file).input_type = Some(".atalho.v1.Report".into()), rpc),
        ];
        let released = after(|_| {});
        for &(change, expected) in breaks {
            released.assert_broken_by(&after(change), expected);
        }
    }

    #[test]
    fn growth_is_allowed() {
        after(|_| {}).assert_kept_by(&after(|file| {
            add_field(file, Label::Optional);
            tally(file).field.reverse();
            let (mut message, mut rpc) = (tally(file).clone(), describe(file).clone());
            let mut value = file.enum_type[0].value[0].clone();
            (message.name, rpc.name) = (Some("More".into()), Some("More".into()));
            (value.name, value.number) = (Some("VISIT_MORE".into()), Some(99));
            file.message_type.push(message);
            file.service[0].method.push(rpc);
            file.enum_type[0].value.push(value);
        }));
    }
}
