import type { Field } from "../../../model/field.ts";
import { Secret } from "../../../model/generated/core-v1.ts";
import { isJsonObject, setOwn } from "../../../model/json.ts";
import type { Kind } from "../../kind.ts";
import { htpasswdWarnings } from "../../oauth/htpasswd.ts";
import { count } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { required } from "../rules.ts";
import { DATA_LIMIT_BYTES, validateFiles, validateSealed } from "./config-map.ts";

const ACCOUNT_ANNOTATION = "kubernetes.io/service-account.name";

function holdsJsonObject(base64: string): boolean {
  try {
    const value: unknown = JSON.parse(Buffer.from(base64, "base64").toString());
    return value === null || isJsonObject(value);
  } catch {
    return false;
  }
}

function validateType({ type, data = {}, metadata }: Secret, at: Field): void {
  const file = (key: string): Field => at.child("data").index(key);
  const missing = (...keys: string[]): string[] => keys.filter((key) => data[key] === undefined);
  switch (type) {
    case "kubernetes.io/service-account-token":
      required(
        at.child("metadata", "annotations").index(ACCOUNT_ANNOTATION),
        metadata.annotations?.[ACCOUNT_ANNOTATION],
      );
      break;
    case "kubernetes.io/dockercfg":
    case "kubernetes.io/dockerconfigjson": {
      const key = type.replace("kubernetes.io/", ".");
      const content = data[key];
      if (content === undefined) file(key).required();
      else if (!holdsJsonObject(content)) file(key).invalid("<secret contents redacted>", "must be a JSON object");
      break;
    }
    case "kubernetes.io/basic-auth": {
      const keys = missing("username", "password");
      if (keys.length === 2) for (const key of keys) file(key).required();
      break;
    }
    case "kubernetes.io/ssh-auth":
      required(file("ssh-privatekey"), data["ssh-privatekey"]);
      break;
    case "kubernetes.io/tls":
      for (const key of missing("tls.crt", "tls.key")) file(key).required();
      break;
  }
}

export const secretKind: Kind<Secret> = {
  resource: Secret,

  defaults(secret) {
    secret.type ??= "Opaque";
    for (const [key, text] of Object.entries(secret.stringData ?? {}))
      setOwn((secret.data ??= {}), key, Buffer.from(text).toString("base64"));
    delete secret.stringData;
  },
  validate(secret, at, old) {
    if (old) at.child("type").immutable(secret.type, old.type);
    validateSealed(secret, at, old, ["data"]);
    const files = at.child("data");
    if (validateFiles(secret.data, files, "base64") > DATA_LIMIT_BYTES) files.tooLong(DATA_LIMIT_BYTES);
    validateType(secret, at);
  },
  warnings: htpasswdWarnings,

  columns: [
    { name: "Type", cell: ({ type }) => type },
    count("Data", ({ data }) => Object.keys(data ?? {}).length),
    ageColumn,
  ],
  fields: { type: ({ type }) => type },
};
