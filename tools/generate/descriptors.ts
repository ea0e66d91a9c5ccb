import { readFileSync } from "node:fs";
import { inflateRawSync } from "node:zlib";
import protobuf from "protobufjs";

export interface ProtoField {
  name: string;
  number: number;
  /** The OpenAPI name of the field's message type, if it has one. */
  message: string | undefined;
  /** Whether the Go field is a pointer, so that a zero value differs from no value. */
  pointer: boolean;
}

/** The part of descriptor.proto that is read here, with gogoproto's `nullable` option as a plain field. */
const fileDescriptor = protobuf
  .parse(
    `syntax = "proto2";
     message File { optional string package = 2; repeated Message messages = 4; }
     message Message { optional string name = 1; repeated Field fields = 2; }
     message Field { optional string name = 1; optional int32 number = 3; optional string type = 6; optional Options options = 8; }
     message Options { optional bool nullable = 65001; }`,
  )
  .root.lookupType("File");

interface FileDescriptor {
  package?: string;
  messages?: {
    name: string;
    fields?: { name: string; number: number; type?: string; options?: { nullable?: boolean } }[];
  }[];
}

const GZIP_HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 2, 0xff]);

/** Finds the gzipped protobuf descriptors inside a Go binary. Returns each message's fields by its OpenAPI name. */
export function readDescriptors(binaryPath: string): Map<string, ProtoField[]> {
  const binary = readFileSync(binaryPath);
  const messages = new Map<string, ProtoField[]>();
  for (let at = binary.indexOf(GZIP_HEADER); at >= 0; at = binary.indexOf(GZIP_HEADER, at + 1)) {
    const file = decode(binary.subarray(at + GZIP_HEADER.length));
    for (const message of file?.messages ?? []) {
      const fields = (message.fields ?? []).map((field) => ({
        name: field.name,
        number: field.number,
        message: field.type && openApiName(field.type.slice(1)),
        pointer: field.options?.nullable !== false,
      }));
      messages.set(openApiName(`${file?.package}.${message.name}`), fields);
    }
  }
  return messages;
}

function decode(deflated: Buffer): FileDescriptor | undefined {
  try {
    return fileDescriptor.toObject(fileDescriptor.decode(inflateRawSync(deflated)));
  } catch {
    return undefined; // Other data can start with the same bytes.
  }
}

function openApiName(protoName: string): string {
  return protoName.replace(/^k8s\.io\./, "io.k8s.").replaceAll("_", "-");
}
